//! `lastroom explain`.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use model::{Row, Stay};
use status::{Evidence, Explanation, Line};

use super::Finding;
use crate::{
    arguments::Explain,
    output::{Output, table},
    settings::Settings,
};

const NIGHTS_DEFAULT: u8 = 7;

pub async fn explain(
    settings: &Settings,
    Explain { hotel, date, at }: Explain,
    output: Output,
) -> Result<Finding> {
    let (observer, now) = (settings.observer()?, Timestamp::now());
    let today = model::utc_date(at.unwrap_or(now));
    let stay = date.map_or(Stay::starting(today, NIGHTS_DEFAULT), Stay::one_night);
    if let Some(at) = at {
        ensure!(at <= now, "--at is in the future");
        let evidence = observer.evidence(&hotel, &Vec::from_iter(stay.nights()), at).await?;
        return output.show(&evidence, || held_then(&evidence)).map(|()| Finding::Fine);
    }
    let explanation = (observer.explain(&hotel, stay).await?)
        .with_context(|| format!("neither Redis nor Postgres has a hotel {:?}", hotel.as_str()))?;
    output.show(&explanation, || side_by_side(&explanation)).map(|()| Finding::Fine)
}

fn side_by_side(
    Explanation { hotel_id, fresh, as_of, dates, hotel, rooms }: &Explanation,
) -> String {
    let mut rows = vec![cells(format!("hotel {hotel_id}"), hotel)];
    for room in rooms {
        rows.push(cells(format!("room {}", room.room_id), &room.room));
        rows.extend(
            dates.iter().zip(&room.nights).map(|(date, line)| cells(format!("  {date}"), line)),
        );
    }
    format!(
        "Hotel {hotel_id} is {}{}.\n\n{}",
        if *fresh { "fresh" } else { "not fresh" },
        as_of.map(|mark| format!(", as of {mark:.3}")).unwrap_or_default(),
        table(["ROW", "CACHED", "SOURCE", "VERSION", "WRITTEN BY", "DIFFERENCE"], rows)
    )
}

fn cells(name: String, line: &Line) -> [String; 6] {
    [
        name,
        in_words(line.cached.as_ref()),
        in_words(line.source.as_ref()),
        line.version.map(|version| version.to_string()).unwrap_or_default(),
        line.writer.unwrap_or_default().into(),
        line.difference.map(|fault| fault.to_string()).unwrap_or_default(),
    ]
}

fn in_words(row: Option<&Row>) -> String {
    let unless = |is_open: bool, word| if is_open { "" } else { word };
    match row {
        None => "-".into(),
        Some(Row::Hotel(hotel)) => {
            format!("{}, city {}{}", hotel.name, hotel.city_id, unless(hotel.active, ", inactive"))
        }
        Some(Row::Room(room)) => {
            format!(
                "{}, {} guests{}",
                room.name,
                room.max_guests,
                unless(room.active, ", inactive")
            )
        }
        Some(Row::Night(night)) => {
            format!(
                "{} at {} {}{}",
                night.available,
                night.price,
                night.currency,
                unless(!night.closed, ", closed")
            )
        }
    }
}

fn held_then(Evidence { hotel_id, at, vouched, low_count, counts }: &Evidence) -> String {
    let rows = counts.iter().map(|count| {
        [
            count.room_id.to_string(),
            count.stay_date.to_string(),
            count.rooms_left.to_string(),
            format!("{:.3}", count.since),
            count.version.to_string(),
            count.writer.into(),
        ]
    });
    format!(
        "At {at}, hotel {hotel_id} was {vouched}.\n\n{}\n\nA night that is not listed had no count of {low_count} or fewer on record.",
        table(["ROOM", "NIGHT", "ROOMS LEFT", "HELD SINCE", "VERSION", "WRITTEN BY"], rows)
    )
}
