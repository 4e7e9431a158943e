//! Statements and rows, in the binary format.

use std::io;

use bytes::{Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::DataRowBody;
use postgres_protocol::message::frontend::{self, BindError};
use postgres_protocol::types::{ArrayDimension, array_to_sql};
use postgres_protocol::{IsNull, Oid};
use triggerfish_sdk::Failure;

use crate::errors::{garbled, misconfigured, unencodable};

const BINARY: i16 = 1;
const BYTEA: Oid = 17;
/// A named statement would outlive its transaction, which a pooler does not allow for.
const UNNAMED: &str = "";
pub const STAGED: &str = "staged";

pub struct Statement {
    sql: String,
    parameters: Vec<Bytes>,
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Statement {
        Statement { sql: sql.into(), parameters: Vec::new() }
    }

    /// Adds a parameter of type `bytea` or `text`.
    pub fn bind(mut self, bytes: impl Into<Vec<u8>>) -> Statement {
        self.parameters.push(bytes.into().into());
        self
    }

    /// Adds a parameter of type `bytea[]`.
    pub fn bind_array<'a>(
        self,
        elements: impl ExactSizeIterator<Item = Option<&'a str>>,
    ) -> Result<Statement, Failure> {
        let len = elements.len().try_into().map_err(unencodable)?;
        let mut array = BytesMut::new();
        array_to_sql(
            [ArrayDimension { len, lower_bound: 1 }],
            BYTEA,
            elements,
            |element, buffer| Ok(put(element.map(str::as_bytes), buffer)),
            &mut array,
        )
        .map_err(unencodable)?;
        Ok(self.bind(array))
    }

    pub fn encode(&self, buffer: &mut BytesMut) -> io::Result<()> {
        self.encode_as_portal(UNNAMED, buffer)?;
        frontend::execute(UNNAMED, 0, buffer)
    }

    /// Has the server plan the statement and keep it, not yet run, until the transaction ends.
    fn encode_as_portal(&self, portal: &str, buffer: &mut BytesMut) -> io::Result<()> {
        frontend::parse(UNNAMED, &self.sql, [], buffer)?;
        frontend::bind(
            portal,
            UNNAMED,
            [BINARY],
            &self.parameters,
            |parameter, buffer| Ok(put(Some(parameter), buffer)),
            [BINARY],
            buffer,
        )
        .map_err(|error| match error {
            BindError::Conversion(error) => io::Error::other(error),
            BindError::Serialization(error) => error,
        })
    }
}

/// A transaction in two requests, which are sent together.
pub struct Transaction {
    /// Handed over by the first request, as the portal [`STAGED`].
    pub staged: Option<Statement>,
    /// The second request, in one message. The server reads all of it before it runs any, and
    /// then needs nothing more from the client to commit.
    pub script: String,
}

impl Transaction {
    pub fn encode(&self, buffer: &mut BytesMut) -> io::Result<()> {
        Statement::new("BEGIN ISOLATION LEVEL READ COMMITTED").encode(buffer)?;
        if let Some(statement) = &self.staged {
            statement.encode_as_portal(STAGED, buffer)?;
        }
        frontend::sync(buffer);
        frontend::query(&format!("{}; COMMIT", self.script), buffer)
    }
}

fn put(bytes: Option<&[u8]>, buffer: &mut BytesMut) -> IsNull {
    let Some(bytes) = bytes else { return IsNull::Yes };
    buffer.extend_from_slice(bytes);
    IsNull::No
}

/// The columns of a row that are still to be read.
pub struct Row(std::vec::IntoIter<Option<Vec<u8>>>);

impl Row {
    pub fn decode(body: &DataRowBody) -> Result<Row, Failure> {
        let columns = body
            .ranges()
            .map(|range| Ok(range.and_then(|range| body.buffer().get(range)).map(<[u8]>::to_vec)));
        Ok(Row(columns.collect::<Vec<_>>().map_err(garbled)?.into_iter()))
    }

    /// The next column.
    pub fn text(&mut self) -> Result<String, Failure> {
        self.0.next().flatten().and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
            misconfigured("the table has a row that another program wrote. Set another `table`")
        })
    }
}
