//! The traits of the public types that release 1 lacked. A failure here is a compile error.

use std::fmt::{Debug, Display};
use std::iter::FusedIterator;

use skipstone::inspect::Files;
use skipstone::{
    BatchOn, Bytes, HiddenBy, Keys, KeyspaceOptions, RangeEstimate, Result, RunScan,
    ScanExplanation, ScanOutcome, Transaction, TransactionOn,
};

const fn crosses_threads<T: Send + Sync + Unpin + Debug>() {}
const fn is_plain<T: Send + Sync + Unpin + Debug + Clone + 'static>() {}
const fn prints<T: Display + PartialEq>() {}
const fn gives_keys<T: DoubleEndedIterator<Item = Result<Bytes>> + FusedIterator + 'static>() {}

const _: () = {
    crosses_threads::<(Transaction, TransactionOn, BatchOn, Keys)>();
    is_plain::<(KeyspaceOptions, Files, RangeEstimate, HiddenBy)>();
    is_plain::<(ScanExplanation, RunScan, ScanOutcome)>();
    prints::<ScanExplanation>();
    gives_keys::<Keys>();
};
