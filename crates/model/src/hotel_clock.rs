//! The date at a hotel, and which nights are over there.

use std::ops::RangeInclusive;

use jiff::{
    Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use crate::{Date, Stay, calendar::LATEST_ZONE, utc_date};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HotelClock {
    pub today: Date,
    pub first_night_on_sale: Date,
}

impl HotelClock {
    /// Fails if the zone is unknown. A hotel without a zone goes by the date in UTC, and sells a night
    /// until it is over everywhere.
    pub fn at(zone: Option<&str>, now: Timestamp, last_night_until: Time) -> Result<Self, String> {
        let (today, clock) = match zone {
            Some(zone) => {
                let clock = zone_of(Some(zone))?.to_datetime(now);
                (clock.date(), clock)
            }
            None => (utc_date(now), latest_clock(now)),
        };
        Ok(Self { today, first_night_on_sale: first_night_on_sale(clock, last_night_until) })
    }

    /// Every moment of `period` at which this zone's clock may turn.
    pub fn turns(
        zone: Option<&str>,
        period: RangeInclusive<Timestamp>,
        last_night_until: Time,
    ) -> Vec<Timestamp> {
        let Ok(rules) = zone_of(zone) else { return Vec::new() };
        let sale_ends =
            if zone.is_some() { last_night_until } else { last_night_until + LATEST_ZONE };
        let [first, last] = [period.start(), period.end()].map(|at| rules.to_datetime(*at).date());
        let dates = Stay::of_nights(first.min(last), first.max(last));
        let clocks =
            dates.nights().flat_map(|date| [Time::MIN, sale_ends].map(|at| date.to_datetime(at)));
        // A change of daylight saving repeats or skips an hour, and may itself pass one of these times.
        let readings = clocks.map(|clock| rules.to_ambiguous_timestamp(clock));
        let shifts = rules.following(*period.start() - LATEST_ZONE).map(|shift| shift.timestamp());
        let mut turns = Vec::from_iter(
            (readings.flat_map(|reading| [reading.earlier(), reading.later()]).flatten())
                .chain(shifts.take_while(|at| at <= period.end()))
                .filter(|at| period.contains(at)),
        );
        turns.sort_unstable();
        turns.dedup();
        turns
    }
}

/// Whether no hotel on Earth still sells the stay's first night.
pub fn is_over_everywhere(stay: Stay, now: Timestamp, last_night_until: Time) -> bool {
    stay.dates().first < first_night_on_sale(latest_clock(now), last_night_until)
}

/// UTC for a hotel that has none.
pub fn zone_of(name: Option<&str>) -> Result<TimeZone, String> {
    let Some(name) = name else { return Ok(TimeZone::UTC) };
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| format!("its time zone {name:?} is unknown; give one such as Europe/Lisbon"))
}

fn latest_clock(now: Timestamp) -> DateTime {
    TimeZone::UTC.to_datetime(now - LATEST_ZONE)
}

fn first_night_on_sale(clock: DateTime, last_night_until: Time) -> Date {
    let yesterday = clock.date().yesterday().ok().filter(|_| clock.time() < last_night_until);
    yesterday.unwrap_or(clock.date())
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_clock_changes_only_at_its_turns_whatever_daylight_saving_does() {
        let zones = ["Europe/Athens", "America/Havana", "America/Santiago", "Australia/Lord_Howe"];
        let until = Time::constant(3, 30, 0, 0);
        let step = SignedDuration::from_mins(30);
        for zone in zones.map(Some).into_iter().chain([None]) {
            let mut at: Timestamp = "2027-01-01T00:00Z".parse().unwrap();
            for _ in 0..365 * 48 {
                let [before, after] = [at, at + step].map(|at| HotelClock::at(zone, at, until));
                at += step;
                assert!(
                    before == after || HotelClock::turns(zone, at..=at, until) == [at],
                    "{zone:?} {at}"
                );
            }
        }
    }
}
