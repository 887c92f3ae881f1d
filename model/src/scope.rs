use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Id, Key};

/// A part of the inventory that can be doubted and repaired as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    City(Id),
    Hotel(Id),
    Room(Id),
}

impl From<&Key> for Scope {
    fn from(key: &Key) -> Self {
        match key {
            Key::Hotel(id) => Self::Hotel(id.clone()),
            Key::Room(id) | Key::Night(id, _) => Self::Room(id.clone()),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => write!(f, "everything"),
            Self::City(id) => write!(f, "city {id}"),
            Self::Hotel(id) => write!(f, "hotel {id}"),
            Self::Room(id) => write!(f, "room {id}"),
        }
    }
}
