//! The load of questions. It shares the cores with what it measures, so it uses bare sockets and
//! parses no JSON. It runs on threads, since the runtime's timers count whole milliseconds.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rig::PATIENCE;
use serde_json::Value;

use super::questions::{Kind, Question};

/// More than the cores, so that none idles while a guest reads.
const SATURATING_GUESTS: usize = 6;
const SCHEDULED_GUESTS: usize = 32;

#[derive(Default)]
pub struct Tally {
    pub fresh: AtomicUsize,
    pub not_fresh: AtomicUsize,
    /// With any status but 200.
    pub refused: AtomicUsize,
}

/// A connection that is kept alive.
pub struct Guest {
    port: u16,
    socket: BufReader<TcpStream>,
    line: String,
    body: Vec<u8>,
}

impl Guest {
    pub fn connect(port: u16) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let socket = BufReader::with_capacity(1 << 16, socket);
        Ok(Self { port, socket, line: String::new(), body: Vec::new() })
    }

    /// Fails unless it is fresh.
    pub fn answer(&mut self, question: &Question) -> Result<Value> {
        let status = self.exchange(&question.request())?;
        let answer: Value = serde_json::from_slice(&self.body)?;
        let text = answer.to_string();
        ensure!(status == 200 && answer["fresh"] == true, "{status} for {question:?}: {text:.300}");
        Ok(answer)
    }

    fn ask(&mut self, request: &str, tally: &Tally) -> Result<()> {
        const FRESH: &[u8] = br#""fresh":"#;
        let status = self.exchange(request)?;
        // The whole answer's verdict comes before those of its hotels.
        let verdict = self.body.windows(FRESH.len() + 1).find(|text| text.starts_with(FRESH));
        let count = match (status, verdict) {
            (200, Some([.., b't'])) => &tally.fresh,
            (200, _) => &tally.not_fresh,
            _ => &tally.refused,
        };
        count.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Returns the status, and keeps the body.
    fn exchange(&mut self, request: &str) -> Result<u16> {
        self.socket.get_mut().write_all(request.as_bytes())?;
        let status = self.read_line()?.split(' ').nth(1).context("no status")?.parse()?;
        let (mut length, mut closes) = (None, false);
        while let Some((name, value)) = self.read_line()?.split_once(": ") {
            match name {
                "content-length" => length = Some(value.parse()?),
                "connection" => closes = value == "close",
                _ => {}
            }
        }
        self.body.clear();
        match length {
            Some(length) => self.read_body(length)?,
            None => self.read_chunks()?,
        }
        if closes {
            self.socket = Self::connect(self.port)?.socket;
        }
        Ok(status)
    }

    fn read_line(&mut self) -> Result<&str> {
        self.line.clear();
        ensure!(self.socket.read_line(&mut self.line)? > 0, "lastroom closed the connection");
        Ok(self.line.trim_end())
    }

    fn read_body(&mut self, length: usize) -> Result<()> {
        let start = self.body.len();
        self.body.resize(start + length, 0);
        Ok(self.socket.read_exact(&mut self.body[start..])?)
    }

    fn read_chunks(&mut self) -> Result<()> {
        loop {
            let length = usize::from_str_radix(self.read_line()?, 16)?;
            self.read_body(length)?;
            self.read_line()?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

/// Asks new questions without a pause, for as long as `watch` runs.
pub fn saturate<T>(
    port: u16,
    kind: Kind,
    rng: &mut StdRng,
    tally: &Tally,
    watch: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let guests = Vec::from_iter((0..SATURATING_GUESTS).map(|_| {
            let mut rng = StdRng::from_rng(rng);
            scope.spawn(move || {
                let mut guest = Guest::connect(port)?;
                while !is_over.load(Relaxed) {
                    guest.ask(&kind.question(&mut rng).request(), tally)?;
                }
                anyhow::Ok(())
            })
        }));
        let seen = watch();
        is_over.store(true, Relaxed);
        guests.into_iter().try_for_each(|guest| guest.join().expect("no guest panics"))?;
        seen
    })
}

/// Requests at random moments, as independent guests send them, each with its time from the start.
pub fn schedule(
    kind: Kind,
    per_second: f64,
    length: Duration,
    rng: &mut StdRng,
) -> Vec<(Duration, String)> {
    let count = (per_second * length.as_secs_f64()).ceil() as usize;
    let mut requests = Vec::from_iter(
        (0..count).map(|_| (length.mul_f64(rng.random()), kind.question(rng).request())),
    );
    requests.sort_by_key(|(due, _)| *due);
    requests
}

/// The time from when each request was due until it had been answered.
pub fn follow(port: u16, schedule: &[(Duration, String)], tally: &Tally) -> Result<Vec<Duration>> {
    let guests = (0..SCHEDULED_GUESTS).map(|_| Guest::connect(port)).collect::<Result<Vec<_>>>()?;
    let next = &AtomicUsize::new(0);
    // The threads start meanwhile.
    let start = Instant::now() + Duration::from_millis(50);
    let work = |mut guest: Guest| {
        let mut times = Vec::new();
        while let Some((offset, request)) = schedule.get(next.fetch_add(1, Relaxed)) {
            let due = start + *offset;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            guest.ask(request, tally)?;
            times.push(due.elapsed());
        }
        Ok(times)
    };
    thread::scope(|scope| {
        let guests = Vec::from_iter(guests.into_iter().map(|g| scope.spawn(move || work(g))));
        let times = guests.into_iter().map(|guest| guest.join().expect("no guest panics"));
        Ok(times.collect::<Result<Vec<_>>>()?.concat())
    })
}
