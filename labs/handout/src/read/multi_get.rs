//! Many look-ups at once. The finished engine takes their steps together; this copy calls `get` for each.

use bytes::Bytes;

use super::{Lookup, SuperVersion};
use crate::error::Result;
use crate::format::ReadPoint;

pub(crate) fn multi_get(
    view: &SuperVersion,
    point: ReadPoint,
    use_filters: bool,
    keys: &[&[u8]],
) -> Result<Vec<Option<Bytes>>> {
    keys.iter().map(|key| Lookup::new(view, point, use_filters, key).value(&mut ())).collect()
}
