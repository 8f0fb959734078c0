//! How the servers learn that they are to stop.

use anyhow::Result;

/// Catches Ctrl-C, SIGTERM and SIGHUP from now on. The future ends at the first.
pub fn signal() -> Result<impl Future<Output = ()>> {
    let (stop, mut stopped) = tokio::sync::mpsc::unbounded_channel();
    ctrlc::set_handler(move || _ = stop.send(()))?;
    Ok(async move { _ = stopped.recv().await })
}
