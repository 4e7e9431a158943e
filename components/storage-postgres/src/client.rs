//! Runs statements, and connects again when the connection has gone.

use std::slice;
use std::time::{Duration, Instant};

use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use triggerfish_sdk::Failure;

use crate::login::log_in;
use crate::statement::{Row, Statement};
use crate::target::Target;
use crate::wire::{PATIENCE, Wire};

/// A connection that has rested this long is tried before it is trusted. The calls of one
/// burst come sooner, and are spared the round trip.
const IDLE: Duration = Duration::from_millis(100);
/// A router that has forgotten a connection answers nothing, so this wait is short.
const PING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Client {
    target: Target,
    /// With the time of its last answer.
    resting: Option<(Wire, Instant)>,
}

impl Client {
    pub fn new(target: Target) -> Client {
        Client { target, resting: None }
    }

    /// Runs a statement that changes nothing, so it can be repeated if the connection breaks.
    pub fn read(&mut self, statement: Statement) -> Result<Vec<Row>, Failure> {
        let (wire, started) = (self.connection()?, Instant::now());
        match self.run(wire, slice::from_ref(&statement)) {
            Err(failure) if failure.retryable && started.elapsed() < PING_PATIENCE => {
                self.run(log_in(&self.target)?, &[statement])
            }
            result => result,
        }
    }

    /// Runs a transaction. It is never repeated, since one whose answer is lost may have
    /// committed.
    pub fn write(&mut self, statements: &[Statement]) -> Result<Vec<Row>, Failure> {
        let wire = self.connection()?;
        self.run(wire, statements)
    }

    pub fn close(self) {
        if let Some((mut wire, _)) = self.resting {
            // The goodbye only keeps a complaint out of the server's log.
            wire.send(|buffer| {
                frontend::terminate(buffer);
                Ok(())
            })
            .ok();
        }
    }

    fn connection(&mut self) -> Result<Wire, Failure> {
        if let Some((mut wire, since)) = self.resting.take()
            && (since.elapsed() < IDLE
                || round_trip(&mut wire, &[Statement::new("SELECT")], PING_PATIENCE).is_ok())
        {
            return Ok(wire);
        }
        log_in(&self.target)
    }

    /// A failure drops the connection, which rolls back whatever it had begun.
    fn run(&mut self, mut wire: Wire, statements: &[Statement]) -> Result<Vec<Row>, Failure> {
        let rows = round_trip(&mut wire, statements, PATIENCE)?;
        self.resting = Some((wire, Instant::now()));
        Ok(rows)
    }
}

/// Sends all of `statements` at once, and returns the rows of them all.
fn round_trip(
    wire: &mut Wire,
    statements: &[Statement],
    patience: Duration,
) -> Result<Vec<Row>, Failure> {
    wire.send(|buffer| {
        statements.iter().try_for_each(|statement| statement.encode(buffer))?;
        frontend::sync(buffer);
        Ok(())
    })?;
    let mut rows = Vec::new();
    loop {
        match wire.receive(patience)? {
            Message::DataRow(row) => rows.push(Row::decode(&row)?),
            Message::ReadyForQuery(_) => return Ok(rows),
            _ => {}
        }
    }
}
