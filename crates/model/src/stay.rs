use crate::{Date, Dates, parse_date};

pub const STAY_NIGHTS_MAX: i64 = 90;
pub const GUESTS_MAX: u32 = 100;

/// The nights from check-in up to, and not including, check-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stay(Dates);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StayError {
    #[error("{0} is missing: give a date as YYYY-MM-DD")]
    Missing(&'static str),
    #[error("{0} is not a calendar date written as YYYY-MM-DD")]
    NotADate(&'static str),
    #[error("check_out must be after check_in")]
    Reversed,
    #[error("a stay is at most {STAY_NIGHTS_MAX} nights, and this one is {0}")]
    TooLong(i64),
    #[error("check_in and check_out are out of range: nights from {} to {} are kept", .0.first, .0.last)]
    OutOfRange(Dates),
}

impl Stay {
    pub fn parse(
        check_in: Option<&str>,
        check_out: Option<&str>,
        horizon: Dates,
    ) -> Result<Self, StayError> {
        let date = |name, text: Option<&str>| {
            parse_date(text.ok_or(StayError::Missing(name))?).ok_or(StayError::NotADate(name))
        };
        let first = date("check_in", check_in)?;
        let check_out = date("check_out", check_out)?;
        let nights = check_out.duration_since(first).as_hours() / 24;
        let last = check_out.yesterday().ok().filter(|_| nights > 0).ok_or(StayError::Reversed)?;
        if nights > STAY_NIGHTS_MAX {
            return Err(StayError::TooLong(nights));
        }
        if !horizon.contains(first) || !horizon.contains(last) {
            return Err(StayError::OutOfRange(horizon));
        }
        Ok(Self(Dates { first, last }))
    }

    pub fn one_night(date: Date) -> Self {
        Self(Dates { first: date, last: date })
    }

    /// Up to `count` nights, as far as the calendar goes.
    pub fn starting(first: Date, count: u8) -> Self {
        let last = first.saturating_add(jiff::Span::new().days(count.saturating_sub(1)));
        Self(Dates { first, last })
    }

    /// Of any length. It has the first night even if the last lies before it.
    pub fn of_nights(first: Date, last: Date) -> Self {
        Self(Dates { first, last: last.max(first) })
    }

    /// From the first night of any of these to the last.
    pub fn covering(stays: impl Iterator<Item = Self>) -> Option<Self> {
        stays.reduce(|Self(all), Self(one)| {
            Self(Dates { first: all.first.min(one.first), last: all.last.max(one.last) })
        })
    }

    pub fn dates(self) -> Dates {
        self.0
    }

    pub fn length(self) -> usize {
        (self.0.last.duration_since(self.0.first).as_hours() / 24) as usize + 1
    }

    pub fn check_out(self) -> Date {
        self.0.last.tomorrow().unwrap_or(self.0.last)
    }

    /// The nights and then the day of departure, whose rate can bar a stay too.
    pub fn with_departure(self) -> Self {
        Self(Dates { last: self.check_out(), ..self.0 })
    }

    pub fn nights(self) -> impl Iterator<Item = Date> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::horizon;

    fn stay(check_in: &str, check_out: &str) -> Result<usize, StayError> {
        let horizon = horizon("2027-03-15T00:00:00Z".parse().unwrap());
        Stay::parse(Some(check_in), Some(check_out), horizon).map(|stay| stay.nights().count())
    }

    #[test]
    fn check_out_is_exclusive() {
        assert_eq!(stay("2028-02-28", "2028-03-01"), Ok(2));
        assert_eq!(stay("2027-04-01", "2027-06-30"), Ok(90));
    }

    #[test]
    fn each_bad_stay_names_its_cause() {
        assert_eq!(stay("2027-04-01", "2027-04-01"), Err(StayError::Reversed));
        assert_eq!(stay("2027-04-02", "2027-04-01"), Err(StayError::Reversed));
        assert_eq!(stay("2027-04-01", "2027-07-01"), Err(StayError::TooLong(91)));
        assert_eq!(stay("2027-04-01", "soon"), Err(StayError::NotADate("check_out")));
        assert!(matches!(stay("2027-02-28", "2027-03-02"), Err(StayError::OutOfRange(_))));
    }
}
