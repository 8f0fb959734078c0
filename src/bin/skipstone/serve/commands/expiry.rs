//! The commands that read and change deadlines, on strings and filters alike.

use bytes::Bytes;

use super::{NOT_AN_INTEGER, QUOTED_BYTES, integer, is};
use crate::serve::clock::{LAST_DEADLINE, Millis};
use crate::serve::database::Database;
use crate::serve::reply::{Answer, Refusal, Reply, excerpt};

/// How a command gives a time.
#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    unit: Millis,
    is_from_now: bool,
}

pub const SECONDS: Form = Form { unit: 1000, is_from_now: true };
pub const MILLISECONDS: Form = Form { unit: 1, is_from_now: true };
pub const UNIX_SECONDS: Form = Form { unit: 1000, is_from_now: false };
pub const UNIX_MILLISECONDS: Form = Form { unit: 1, is_from_now: false };

impl Form {
    fn deadline(self, data: &Database, time: &[u8], command: &str) -> Answer<Millis> {
        let millis = integer(time).ok_or(NOT_AN_INTEGER)?.checked_mul(self.unit);
        let start = if self.is_from_now { data.now() } else { 0 };
        let deadline = millis.and_then(|millis| millis.checked_add(start));
        Ok(deadline.ok_or_else(|| invalid_time(command))?.min(LAST_DEADLINE))
    }

    /// For the SET commands, which refuse a time that is not above zero.
    pub fn positive_deadline(self, data: &Database, time: &[u8], command: &str) -> Answer<Millis> {
        if integer(time).is_some_and(|time| time <= 0) {
            return Err(invalid_time(command));
        }
        self.deadline(data, time, command)
    }
}

fn invalid_time(command: &str) -> Refusal {
    format!("ERR invalid expire time in '{command}' command").into()
}

pub fn expire(data: &mut Database, args: &[Bytes], form: Form, command: &str) -> Answer {
    const CONDITIONS: [&str; 4] = ["nx", "xx", "gt", "lt"];
    let (name, options) = (&args[0], &args[2..]);
    if let Some(other) = options.iter().find(|word| !CONDITIONS.iter().any(|known| is(word, known)))
    {
        return Err(format!("ERR Unsupported option {}", excerpt(other, QUOTED_BYTES)).into());
    }
    let [nx, xx, gt, lt] =
        CONDITIONS.map(|condition| options.iter().any(|word| is(word, condition)));
    if nx && (xx || gt || lt) {
        return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
    }
    if gt && lt {
        return Err("ERR GT and LT options at the same time are not compatible".into());
    }
    let new = form.deadline(data, &args[1], command)?;
    let applies = match data.deadline(name)? {
        Some(old) => !(nx || gt && new <= old || lt && new >= old),
        // No deadline counts as later than any.
        None => !(xx || gt) && data.exists(name)?,
    };
    if applies && new <= data.now() {
        data.delete(name)?;
    } else if applies {
        data.set_deadline(name, Some(new))?;
    }
    Ok(Reply::count(applies))
}

pub fn ttl(data: &mut Database, args: &[Bytes], Form { unit, .. }: Form) -> Answer {
    Ok(Reply::Integer(match data.deadline(&args[0])? {
        Some(deadline) => (deadline - data.now() + unit / 2) / unit,
        None if data.exists(&args[0])? => -1,
        None => -2,
    }))
}

pub fn persist(data: &mut Database, args: &[Bytes]) -> Answer {
    let had_deadline = data.deadline(&args[0])?.is_some();
    if had_deadline {
        data.set_deadline(&args[0], None)?;
    }
    Ok(Reply::count(had_deadline))
}
