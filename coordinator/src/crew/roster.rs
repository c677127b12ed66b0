//! When to send each job of a round, and where. Decisions only: the caller brings the time and does the sending.
//!
//! Kafka gives each lane to one worker, busy or not. So a job follows the lane whose job has just ended, since that
//! worker is free, and a job that nobody starts is sent to another lane too. The first worker to claim it runs it.

use std::collections::VecDeque;
use std::time::Duration;

use reglaze_flow::{Error, Fault};
use tokio::time::Instant;

/// So few that a small window is never far behind a backfill, and enough to show an autoscaler that work waits.
const MOST_WAITING: usize = 8;
/// A worker that has sent no heartbeat for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(8);
/// How long a job waits in its first lane. Each further wait is twice as long, up to 128 times this.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a job waits before it follows a lane that has come free.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Send {
    pub(super) job: usize,
    pub(super) delivery: u32,
    pub(super) lane: u32,
    pub(super) is_redelivery: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting { since: Instant, sends: u32 },
    Running { heard: Instant },
    Resting { until: Instant },
    Done,
}

struct Seat {
    state: State,
    delivery: u32,
    lane: u32,
    failures: u32,
}

pub(super) struct Roster {
    count: usize,
    /// Of the jobs posted so far.
    seats: Vec<Seat>,
    retries: u32,
    next_lane: u32,
    free_lanes: VecDeque<u32>,
    ticked: Instant,
}

/// How long to wait after the `failures`-th failure of something that may pass.
pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(5))
}

impl Roster {
    pub(super) fn new(count: usize, retries: u32, first_lane: u32, now: Instant) -> Self {
        Self { count, seats: Vec::new(), retries, next_lane: first_lane, free_lanes: VecDeque::new(), ticked: now }
    }

    fn seats_in(&self, is_in: impl Fn(State) -> bool) -> usize {
        self.seats.iter().filter(|seat| is_in(seat.state)).count()
    }

    pub(super) fn is_done(&self) -> bool {
        self.seats.len() == self.count && self.seats_in(|state| state == State::Done) == self.count
    }

    pub(super) fn has_room(&self) -> bool {
        self.seats_in(|state| matches!(state, State::Waiting { .. })) < MOST_WAITING
    }

    pub(super) fn unstarted(&self) -> usize {
        self.count - self.seats_in(|state| matches!(state, State::Running { .. } | State::Done))
    }

    /// Gives out the next job.
    pub(super) fn post(&mut self, now: Instant) -> Send {
        self.seats.push(Seat { state: State::Resting { until: now }, delivery: 0, lane: 0, failures: 0 });
        self.send(self.seats.len() - 1, 0, now)
    }

    fn send(&mut self, job: usize, sends: u32, now: Instant) -> Send {
        let lane = self.free_lanes.pop_front().unwrap_or_else(|| {
            self.next_lane = self.next_lane.wrapping_add(1);
            self.next_lane
        });
        let seat = &mut self.seats[job];
        (seat.state, seat.lane) = (State::Waiting { since: now, sends: sends + 1 }, lane);
        Send { job, delivery: seat.delivery, lane, is_redelivery: sends == 0 && seat.delivery > 0 }
    }

    /// The seat, if `delivery` is the one that is out.
    fn current(&mut self, job: usize, delivery: u32) -> Option<&mut Seat> {
        let is_out = |seat: &&mut Seat| {
            seat.delivery == delivery && matches!(seat.state, State::Waiting { .. } | State::Running { .. })
        };
        self.seats.get_mut(job).filter(is_out)
    }

    pub(super) fn heard(&mut self, job: usize, delivery: u32, now: Instant) {
        if let Some(seat) = self.current(job, delivery) {
            seat.state = State::Running { heard: now };
        }
    }

    /// A claim shows that a worker took the job, but not that it still lives.
    pub(super) fn claimed(&mut self, job: usize, delivery: u32, now: Instant) {
        if self.current(job, delivery).is_some_and(|seat| matches!(seat.state, State::Waiting { .. })) {
            self.heard(job, delivery, now);
        }
    }

    pub(super) fn done(&mut self, job: usize) {
        self.seats[job].state = State::Done;
        self.free_lanes.push_back(self.seats[job].lane);
    }

    /// A worker that stops in good order costs the job none of its retries.
    pub(super) fn handed_back(&mut self, job: usize, delivery: u32, now: Instant) {
        if let Some(seat) = self.current(job, delivery) {
            (seat.state, seat.delivery) = (State::Resting { until: now }, delivery + 1);
        }
    }

    /// Gives the error back if it ends the attempt.
    pub(super) fn failed(&mut self, job: usize, delivery: u32, error: Error, now: Instant) -> Result<(), Error> {
        let retries = self.retries;
        let Some(seat) = self.current(job, delivery) else { return Ok(()) };
        seat.failures += 1;
        match error.fault() {
            Fault::Transient if seat.failures <= retries => {
                (seat.state, seat.delivery) = (State::Resting { until: now + backoff(seat.failures) }, delivery + 1);
                Ok(())
            }
            Fault::Transient if retries > 0 => {
                Err(Error::permanent(format!("{error} (tried {} times)", seat.failures)))
            }
            _ => Err(error),
        }
    }

    /// What is due to be sent, or the job that has run out of retries.
    pub(super) fn tick(&mut self, now: Instant, is_connected: bool) -> Result<Vec<Send>, (usize, Error)> {
        // Silence proves nothing if the broker is away, or if it is this process that was paused.
        let was_deaf = !is_connected || now - std::mem::replace(&mut self.ticked, now) > SILENCE / 2;
        let mut sends = Vec::new();
        for job in 0..self.seats.len() {
            let Seat { state, delivery, .. } = self.seats[job];
            match state {
                State::Running { .. } if was_deaf => self.heard(job, delivery, now),
                State::Running { heard } if now - heard > SILENCE => {
                    let error = Error::transient(
                        "a worker died or stalled in the middle of a job; check its log and its memory limit",
                    );
                    self.failed(job, delivery, error, now).map_err(|error| (job, error))?;
                }
                State::Resting { until } if now >= until => sends.push(self.send(job, 0, now)),
                State::Waiting { since, sends: sent } => {
                    let wait =
                        if self.free_lanes.is_empty() { PATIENCE * (1 << (sent - 1).min(7)) } else { HEAD_START };
                    sends.extend((now - since >= wait).then(|| self.send(job, sent, now)));
                }
                State::Running { .. } | State::Resting { .. } | State::Done => {}
            }
        }
        Ok(sends)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ticks for `seconds`, and returns what was sent.
    fn wait(roster: &mut Roster, now: &mut Instant, seconds: u32) -> Result<Vec<Send>, Error> {
        let mut sends = Vec::new();
        for _ in 0..seconds * 10 {
            *now += Duration::from_millis(100);
            sends.extend(roster.tick(*now, true).map_err(|(_, error)| error)?);
        }
        Ok(sends)
    }

    #[test]
    fn a_job_that_kills_every_worker_ends_the_run() {
        let mut now = Instant::now();
        let mut roster = Roster::new(1, 2, 0, now);
        roster.post(now);
        for delivery in 0..2 {
            roster.heard(0, delivery, now);
            assert_eq!(wait(&mut roster, &mut now, 11).unwrap()[0].delivery, delivery + 1);
        }
        roster.heard(0, 2, now);
        assert!(!wait(&mut roster, &mut now, 11).unwrap_err().may_pass());
    }

    #[test]
    fn a_job_that_nobody_starts_tries_other_lanes_and_loses_no_retry() {
        let mut now = Instant::now();
        let mut roster = Roster::new(1, 0, 0, now);
        let first = roster.post(now);
        let sends = wait(&mut roster, &mut now, 60).unwrap();
        assert_eq!(sends.len(), 6);
        assert!(sends.iter().all(|send| send.delivery == 0 && send.lane != first.lane));
    }

    #[test]
    fn the_next_job_goes_to_the_worker_that_has_come_free() {
        let now = Instant::now();
        let mut roster = Roster::new(3, 0, 0, now);
        let (_, second) = (roster.post(now), roster.post(now));
        roster.done(1);
        assert_eq!(roster.post(now).lane, second.lane);
    }

    #[test]
    fn a_late_failure_of_an_earlier_delivery_is_ignored() {
        let now = Instant::now();
        let mut roster = Roster::new(1, 0, 0, now);
        roster.post(now);
        roster.handed_back(0, 0, now);
        assert_eq!(roster.tick(now, true).unwrap()[0].delivery, 1);
        assert_eq!(roster.failed(0, 0, Error::permanent("late"), now), Ok(()));
    }

    #[test]
    fn workers_are_not_blamed_for_a_silent_broker() {
        let mut now = Instant::now();
        let mut roster = Roster::new(1, 0, 0, now);
        roster.post(now);
        roster.heard(0, 0, now);
        for _ in 0..60 {
            now += Duration::from_secs(1);
            assert_eq!(roster.tick(now, false), Ok(Vec::new()));
        }
    }
}
