//! The short cuts must give what the rules give when every offer is tried.

use std::{collections::BTreeMap, slice};

use model::{
    Access, HotelStock, Key, Month, Party, PlanOffer, Pricing, RoomAnswer, Row, Selling, Stay,
    Table, money::Exchange,
};
use rand::{RngExt, seq::IndexedRandom};
use rust_decimal::{Decimal, prelude::ToPrimitive};

use super::maker::{FIRST, Maker, NIGHTS};
use crate::{Block, HotelSet, PlanFilter, Pricer, Question, StayRange};

fn all_nights() -> Stay {
    Stay::starting(FIRST, NIGHTS)
}

fn pricing(seed: u64) -> Pricing {
    let [plans, rates, charges] = [2, 3, 1].map(|least| seed % 6 >= least);
    let promotions = charges && !seed.is_multiple_of(5);
    let [child_prices, penalties] = [promotions && plans; 2];
    Pricing { plans, rates, charges, promotions, child_prices, penalties, rates_until: None }
}

fn selling() -> Selling {
    let rates = ["EUR", "JPY", "KWD", "IDR", "USD"].map(|code| (code.into(), "2".to_owned()));
    Selling {
        exchange: Exchange::new(BTreeMap::from(rates).try_into().unwrap(), false),
        ..Selling::default()
    }
}

fn block_of(hotels: Vec<HotelStock>) -> Block {
    Block::of_stay(hotels, all_nights()).remove(0)
}

/// Asks random questions of one block.
fn ask(maker: &mut Maker, mut check: impl FnMut(Question<'_>)) {
    let selling = &selling();
    for _ in 0..20 {
        let nights = *[1, 1, 2, 3, 5, 31, 32].choose(&mut maker.rng).unwrap();
        let first = all_nights().nights().nth(maker.rng.random_range(0..=NIGHTS - nights).into());
        let rooms = *[1, 1, 2, 3].choose(&mut maker.rng).unwrap();
        let parties = &Vec::from_iter((0..rooms).map(|_| maker.party()));
        let plans = &PlanFilter {
            refundable: maker.sometimes(0..2).map(|flag| flag == 1),
            boards: Vec::from_iter(maker.sometimes(0..1).map(|_| "Breakfast".into())),
        };
        let rates_until = maker.sometimes(20..45).map(|days| FIRST + jiff::Span::new().days(days));
        let access = &Access::new(maker.rng.random::<bool>().then_some("member"), Some("1"));
        let stay = Stay::starting(first.unwrap(), nights);
        check(Question { stay, parties, plans, access, now: super::NOW, selling, rates_until });
    }
}

/// The least sum in `currency`, by trying every offer to every party.
fn by_trying_all(
    answers: &[Vec<RoomAnswer>],
    taken: &[&PlanOffer],
    currency: &str,
    filter: &PlanFilter,
) -> Option<Decimal> {
    let Some((rooms, others)) = answers.split_first() else { return Some(Decimal::ZERO) };
    let offers =
        rooms.iter().flat_map(|room| room.offers.iter().flatten().map(move |offer| (room, offer)));
    let totals = offers.filter_map(|(room, offer)| {
        let of_room = taken.iter().filter(|given| given.room_id == room.room_id);
        let on_plan = of_room.clone().filter(|given| given.plan_id == offer.plan_id);
        let fits = offer.currency.as_deref() == Some(currency)
            && filter.admits_terms(offer.refundable, offer.board.as_ref())
            && Some(of_room.count() as u32) < room.rooms_left
            && Some(on_plan.count() as u32) < offer.rooms_left;
        Some(
            offer.all_in.filter(|_| fits)?
                + by_trying_all(others, &[taken, &[offer]].concat(), currency, filter)?,
        )
    });
    totals.min()
}

#[test]
fn the_scan_and_the_cheapest_pick_agree_with_trying_every_offer() {
    let [mut nothing, mut found, mut close] = [0; 3];
    for seed in 0..240 {
        let maker = &mut Maker::new(seed);
        let block = &block_of((0..3).map(|_| maker.hotel(pricing(seed))).collect());
        ask(maker, |question| {
            let mut floors = [None; 3];
            let pricer = &mut Pricer::new(question);
            pricer.scan(block, block.hotels(), |hotel, floor| floors[hotel] = Some(floor));
            for (hotel, floor) in floors.into_iter().enumerate() {
                let case = format!(
                    "seed {seed}, hotel {hotel}, {:?} {:?}",
                    question.stay, question.parties
                );
                let pick = pricer.cheapest(block, hotel);
                assert_eq!(
                    floor.map(|it| it.currency),
                    pick.as_ref().map(|it| it.currency),
                    "{case}"
                );
                let price = pick.as_ref().and_then(|pick| pick.price()).map(|price| price.amount);
                if let Some((floor, price)) = floor.zip(price.and_then(|price| price.to_f64())) {
                    assert!(floor.amount <= price, "{case}: {floor:?} is over {price}");
                    close += u32::from(floor.amount > 0.9 * price);
                }
                *if pick.is_some() { &mut found } else { &mut nothing } += 1;
                if block.pricing.is_off() {
                    continue;
                }
                let rooms_for = |party: &Party| {
                    let alone = Question { parties: slice::from_ref(party), ..question };
                    Pricer::new(alone).answer(block, hotel).rooms
                };
                let answers = Vec::from_iter(question.parties.iter().map(rooms_for));
                let totals = ["EUR", "JPY", "KWD", "IDR", "USD"]
                    .map(|currency| by_trying_all(&answers, &[], currency, question.plans));
                assert_eq!(price, totals.into_iter().flatten().min(), "{case}");
                let offers = pick.iter().flat_map(|pick| pricer.choice(block, pick).offers);
                assert_eq!(
                    offers.filter_map(|room| room.offer.all_in).sum::<Decimal>(),
                    price.unwrap_or_default()
                );
            }
        });
    }
    assert!(nothing > 2000 && found > 3000 && close > 1000, "{nothing} {found} {close}");
}

/// Holds the floors of a range that begins with the question's stay against each of its stays.
/// Returns how many of them came close to a price.
fn check_range(block: &Block, question: Question<'_>) -> usize {
    let arrivals = all_nights().nights().filter(|date| *date >= question.stay.dates().first);
    let stays = arrivals.take(6).flat_map(|first| [1, 3, 4].map(|it| Stay::starting(first, it)));
    let stays = Vec::from_iter(stays.filter(|stay| stay.dates().last <= all_nights().dates().last));
    let pricer = &mut Pricer::new(question);
    let floors = pricer.nightly_floors(block, block.hotels(), &StayRange::of(&stays));
    let possible = pricer.with_plans(block, block.hotels(), question.plans);
    let mut close = 0;
    for (stay, hotel) in stays.iter().flat_map(|it| block.hotels().iter().map(move |at| (it, at))) {
        pricer.set_stay(*stay);
        let Some(pick) = pricer.cheapest(block, hotel) else { continue };
        assert!(possible.contains(hotel), "{stay:?} {:?}", question.parties);
        if let Some((floor, price)) = floors[hotel].zip(pick.price()) {
            let nightly = price.amount.to_f64().unwrap() / stay.length() as f64;
            assert!(
                floor.currency == pick.currency && floor.amount <= nightly,
                "{floor:?} {price:?}"
            );
            close += usize::from(floor.amount > 0.8 * nightly);
        }
    }
    close
}

#[test]
fn no_stay_of_a_range_costs_less_than_its_floor() {
    let mut close = 0;
    for seed in 0..120 {
        let maker = &mut Maker::new(seed);
        let block = &block_of((0..3).map(|_| maker.hotel(pricing(seed))).collect());
        ask(maker, |question| close += check_range(block, question));
    }
    assert!(close > 100, "{close}");
}

#[test]
fn sifting_finds_what_a_scan_under_each_filter_finds() {
    let filters = [None, Some(true), Some(false)].into_iter().flat_map(|refundable| {
        [vec![], vec!["breakfast".into()]].map(|boards| PlanFilter { refundable, boards })
    });
    let (filters, mut narrowed) = (Vec::from_iter(filters), 0);
    for seed in 0..120 {
        let maker = &mut Maker::new(seed);
        let block = &block_of((0..3).map(|_| maker.hotel(pricing(seed))).collect());
        ask(maker, |question| {
            let (pricer, mut passed) = (&mut Pricer::new(question), [HotelSet::NONE; 6]);
            pricer.sift(block, block.hotels(), &filters, &mut passed);
            for (filter, passed) in filters.iter().zip(passed) {
                let can = |hotel| pricer.filtering(filter).cheapest(block, hotel).is_some();
                assert_eq!(passed, block.hotels().filter(can), "seed {seed}, {filter:?}");
            }
            narrowed += u32::from(passed[3] != passed[0] && !passed[3].is_empty());
        });
    }
    assert!(narrowed > 100, "{narrowed}");
}

#[test]
fn what_a_request_may_not_see_changes_nothing_for_it() {
    let mut removed = 0;
    for seed in 0..120 {
        let maker = &mut Maker::new(seed);
        let whole = maker.hotel(pricing(seed));
        let mut public = whole.clone();
        public.rooms.iter_mut().for_each(|room| room.plans.retain(|it| it.plan.audience.is_none()));
        public.terms.retain(|(_, row)| {
            row.promotion().is_none_or(|it| it.audience.is_none() && it.code.is_none())
        });
        removed += u32::from(public != whole);
        let blocks = [whole, public].map(|stock| block_of(vec![stock]));
        ask(maker, |question| {
            let [whole, public] = blocks.each_ref().map(|block| {
                let pricer = &mut Pricer::new(Question { access: Access::public(), ..question });
                let choice = pricer.cheapest(block, 0).map(|pick| pricer.choice(block, &pick));
                (choice, pricer.answer(block, 0), pricer.nearest_reason(block, 0))
            });
            assert_eq!(whole, public, "seed {seed}, {:?}", question.stay);
        });
    }
    assert!(removed > 20, "{removed}");
}

/// Changes a few rows of the hotel, both in `stock` and in the block's second hotel.
fn change(maker: &mut Maker, stock: &mut HotelStock, block: &mut Block) {
    let offset = maker.rng.random_range(0..usize::from(NIGHTS));
    let date = all_nights().nights().nth(offset).unwrap();
    let number = |block: &Block, table, id| {
        block.children(1).find(|it| (it.0, it.1) == (table, &id)).unwrap().2
    };
    let at = maker.rng.random_range(0..stock.rooms.len());
    let room = &mut stock.rooms[at];
    room.nights[offset] = maker.night();
    let rows = vec![(date, room.nights[offset].clone().map(Row::from))];
    block.set_days(
        Table::Inventory,
        number(block, Table::Rooms, room.id.clone()),
        Month::of(date),
        rows,
    );
    if let Some(plan) = room.plans.first_mut() {
        if let Some(rate) = plan.rates.get_mut(offset) {
            *rate = maker.rate();
            let rows = vec![(date, rate.clone().map(Row::from))];
            block.set_days(
                Table::Rates,
                number(block, Table::Plans, plan.id.clone()),
                Month::of(date),
                rows,
            );
        }
        let row = maker.rng.random_bool(0.97).then(|| maker.plan(&room.id));
        assert!(block.set_row(1, Table::Plans, &plan.id, row.clone().map(Row::from)));
        match row {
            Some(row) => plan.plan = row.into(),
            None => drop(room.plans.remove(0)),
        }
    }
    let plans = stock.ids_in(Table::Plans);
    stock.terms.retain(|(key, row)| {
        matches!(key.table(), Table::Charges | Table::Promotions)
            || row.parent().is_some_and(|it| plans.contains(it))
    });
    let table = *Table::TERMS.choose(&mut maker.rng).unwrap();
    if stock.pricing.has(table) {
        let key = Key::listed(table, maker.rng.random_range(0..4).into());
        let row = maker.term(table, stock).filter(|_| maker.rng.random());
        assert!(block.set_row(1, table, key.id(), row.clone()));
        stock.terms.retain(|(other, _)| *other != key);
        stock.add_terms(row.map(|row| (key, row)));
    }
    block.fold();
}

#[test]
fn a_block_that_is_changed_in_place_equals_a_new_one_and_leaves_its_clones_alone() {
    for seed in 0..120 {
        let maker = &mut Maker::new(seed);
        let [neighbour, mut stock] = [(); 2].map(|()| maker.hotel(pricing(seed)));
        let first = block_of(vec![stock.clone()]);
        let mut block = block_of(vec![neighbour, stock.clone()]);
        let held_by_a_reader = block.clone();
        (0..40).for_each(|_| change(maker, &mut stock, &mut block));
        let new = block_of(vec![stock]);
        assert!(block.agrees_with(1, &new, 0) && !block.agrees_with(1, &first, 0), "seed {seed}");
        assert!(held_by_a_reader.agrees_with(1, &first, 0), "seed {seed}");
        ask(maker, |question| {
            let [changed, new] = [(&block, 1), (&new, 0)].map(|(block, hotel)| {
                let pricer = &mut Pricer::new(question);
                let choice = pricer.cheapest(block, hotel).map(|pick| pricer.choice(block, &pick));
                (choice, pricer.answer(block, hotel))
            });
            assert_eq!(changed, new, "seed {seed}, {:?}", question.stay);
            check_range(&block, question);
        });
    }
}
