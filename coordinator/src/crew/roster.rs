//! When to send each job of a round, and where. Decisions only: the caller brings the time and does the sending.
//!
//! Kafka gives each lane to one worker, busy or not. So a job follows the lane whose job has just ended, since that
//! worker is free, and a job that nobody starts is sent to another lane too. The first worker to claim it runs it.

use std::collections::VecDeque;
use std::time::Duration;

use reglaze_flow::{Error, Fault};
use tokio::time::Instant;

/// As many jobs wait as run, within these bounds. That is about one for each worker: so few that a small window is never
/// far behind a backfill, and enough to reach more workers quickly and to show an autoscaler that work waits.
const LEAST_WAITING: usize = 2;
const MOST_WAITING: usize = 8;
/// A worker that has sent no heartbeat for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(8);
/// How long the first job in line waits in a lane before it looks for an idle worker in the next. The wait doubles
/// after every eight lanes, and is four times as long once workers that come free lead the way. Each copy costs a worker
/// a look at the ledger, so the other jobs stay where they are.
const SCOUTING: Duration = Duration::from_millis(250);
/// When any other job is first sent again, in case its message was lost. The wait doubles each time.
const PATIENCE: Duration = Duration::from_secs(4);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// While new settings roll out, workers refuse jobs for a time. This many refusals in a row end the attempt.
const MOST_REFUSALS: u32 = 20;
const AFTER_REFUSAL: Duration = Duration::from_secs(1);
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
    Waiting { since: Instant, sends: u32, is_refused: bool },
    Running { heard: Instant },
    Resting { until: Instant },
    Done,
}

struct Seat {
    state: State,
    delivery: u32,
    /// Where it was last sent, and once it runs, where its worker found it.
    lane: u32,
    /// Whether it was sent there because that lane had come free.
    follows: bool,
    failures: u32,
    refusals: u32,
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
        let running = self.seats_in(|state| matches!(state, State::Running { .. }));
        self.seats_in(|state| matches!(state, State::Waiting { .. })) < running.clamp(LEAST_WAITING, MOST_WAITING)
    }

    pub(super) fn unstarted(&self) -> usize {
        self.count - self.seats_in(|state| matches!(state, State::Running { .. } | State::Done))
    }

    /// Gives out the next job.
    pub(super) fn post(&mut self, now: Instant) -> Send {
        let state = State::Resting { until: now };
        self.seats.push(Seat { state, delivery: 0, lane: 0, follows: false, failures: 0, refusals: 0 });
        self.send(self.seats.len() - 1, 0, now)
    }

    fn send(&mut self, job: usize, sends: u32, now: Instant) -> Send {
        let follows = !self.free_lanes.is_empty();
        let lane = self.free_lanes.pop_front().unwrap_or_else(|| {
            self.next_lane = self.next_lane.wrapping_add(1);
            self.next_lane
        });
        let seat = &mut self.seats[job];
        if !matches!(seat.state, State::Waiting { is_refused: true, .. }) {
            seat.refusals = 0;
        }
        seat.state = State::Waiting { since: now, sends: sends + 1, is_refused: false };
        (seat.lane, seat.follows) = (lane, follows);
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

    /// Any of a job's copies may be the one that a worker took.
    pub(super) fn taken_in(&mut self, job: usize, delivery: u32, lane: u32) {
        let Some(seat) = self.current(job, delivery) else { return };
        let (offered, followed) = (std::mem::replace(&mut seat.lane, lane), std::mem::take(&mut seat.follows));
        // The worker that had come free was too late for this job, so it is still free.
        if followed && offered != lane {
            self.free(offered);
        }
    }

    fn free(&mut self, lane: u32) {
        if !self.free_lanes.contains(&lane) {
            self.free_lanes.push_back(lane);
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
        self.free(self.seats[job].lane);
    }

    /// A worker that stops in good order costs the job none of its retries.
    pub(super) fn handed_back(&mut self, job: usize, delivery: u32, now: Instant) {
        if let Some(seat) = self.current(job, delivery) {
            (seat.state, seat.delivery) = (State::Resting { until: now }, delivery + 1);
        }
    }

    /// A worker that cannot run the job leaves it to the others, and costs it no retry. True if none of them will run it.
    pub(super) fn refused(&mut self, job: usize, delivery: u32) -> bool {
        let Some(seat) = self.current(job, delivery) else { return false };
        let State::Waiting { is_refused: is_refused @ false, .. } = &mut seat.state else { return false };
        *is_refused = true;
        seat.refusals += 1;
        seat.refusals >= MOST_REFUSALS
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
        let was_deaf = now - std::mem::replace(&mut self.ticked, now) > SILENCE / 2 || !is_connected;
        let scout = self.seats.iter().position(|seat| matches!(seat.state, State::Waiting { .. }));
        let is_under_way = self.seats_in(|state| state == State::Done) > 0;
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
                // Copies would only pile up in the producer.
                State::Waiting { .. } if !is_connected => {}
                State::Waiting { since, sends: sent, is_refused } => {
                    let doubled = |wait: Duration, times: u32| (wait * (1 << times.min(8))).min(LONGEST_WAIT);
                    let wait = match () {
                        () if !self.free_lanes.is_empty() => HEAD_START,
                        () if is_refused => AFTER_REFUSAL,
                        () if scout == Some(job) => doubled(SCOUTING, sent / 8 + if is_under_way { 2 } else { 0 }),
                        () => doubled(PATIENCE, sent - 1),
                    };
                    sends.extend((now - since >= wait).then(|| self.send(job, sent, now)));
                }
                State::Running { .. } | State::Resting { .. } | State::Done => {}
            }
        }
        Ok(sends)
    }
}

#[cfg(test)]
mod tests;
