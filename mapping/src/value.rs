//! One column's value, in one form however it arrived.

use std::borrow::Cow;

use anyhow::{Context, Result};
use model::{Date, parse_date};
use rust_decimal::Decimal;

use crate::Kind;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value<'a> {
    #[default]
    Null,
    Integer(i64),
    Decimal(Decimal),
    Boolean(bool),
    Text(Cow<'a, str>),
    /// None for a date that no calendar has, such as `infinity`.
    Date(Option<Date>),
    /// Not null, and nothing more is asked of it.
    Present,
}

impl<'a> Value<'a> {
    /// From Postgres's own text for it.
    pub fn parse(kind: Kind, text: &'a str) -> Result<Self> {
        Ok(match kind {
            Kind::Integer => Self::Integer(text.parse().context("not a whole number")?),
            Kind::Decimal { .. } => {
                let exact = if text.contains(['e', 'E']) {
                    Decimal::from_scientific
                } else {
                    Decimal::from_str_exact
                };
                Self::decimal(kind, exact(text).ok().context("not a decimal of at most 28 digits")?)
            }
            Kind::Boolean => Self::Boolean(text.starts_with('t')),
            Kind::Text | Kind::Padded | Kind::Uuid | Kind::Label => Self::text(kind, text.into()),
            Kind::Date => Self::Date(parse_date(text)),
            Kind::Timestamp | Kind::Other => Self::Present,
        })
    }

    /// Some formats drop trailing zeros, so the column decides how many there are.
    pub fn decimal(kind: Kind, mut number: Decimal) -> Self {
        match kind {
            Kind::Decimal { scale: Some(scale), .. } => number.rescale(scale),
            _ => number.normalize_assign(),
        }
        Self::Decimal(number)
    }

    pub fn text(kind: Kind, text: Cow<'a, str>) -> Self {
        Self::Text(match text {
            Cow::Borrowed(text) if kind == Kind::Padded => text.trim_end_matches(' ').into(),
            Cow::Owned(text) if kind == Kind::Padded => {
                text.trim_end_matches(' ').to_owned().into()
            }
            text => text,
        })
    }

    pub(crate) fn number(&self) -> Option<Decimal> {
        match self {
            Self::Integer(number) => Some((*number).into()),
            Self::Decimal(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn words(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Integer(number) => Some(number.to_string().into()),
            _ => None,
        }
    }

    pub(crate) fn is_set(&self) -> bool {
        !matches!(self, Self::Null | Self::Boolean(false))
            && self.number().is_none_or(|number| !number.is_zero())
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        match self {
            Self::Null | Self::Present | Self::Date(None) => serde_json::Value::Null,
            Self::Integer(number) => (*number).into(),
            Self::Decimal(number) => number.to_string().into(),
            Self::Boolean(flag) => (*flag).into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Date(Some(date)) => date.to_string().into(),
        }
    }
}
