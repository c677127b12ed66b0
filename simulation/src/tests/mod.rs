mod fixtures;
mod schedules;
