//! Loopback ports that stay ours while no server listens on them.
//!
//! Binding port 0 and passing the number on is a race: until the server binds it, and again during
//! a restart, the kernel may give that port to any other socket. So ports come from below the
//! ephemeral range, where the kernel assigns none. To keep out other users of this module, in any
//! process, a reservation holds the *UDP* port of the same number: a lock that is not in the TCP
//! server's way and ends with its owner.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Linux starts its ephemeral ports at 32768, and Kubernetes its node ports at 30000.
const CANDIDATES: Range<u16> = 20_000..30_000;

/// A TCP port on 127.0.0.1, reserved until this is dropped.
#[derive(Debug)]
pub(crate) struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        // A random start keeps a lingering client of one test away from the next test's server.
        let random = u16::try_from(RandomState::new().hash_one(()) % CANDIDATES.len() as u64)?;
        let first = CANDIDATES.start + random;
        (first..CANDIDATES.end)
            .chain(CANDIDATES.start..first)
            .find_map(Self::claim)
            .with_context(|| format!("no free port on 127.0.0.1 in {CANDIDATES:?}"))
    }

    fn claim(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let lock = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self { number, _lock: lock })
    }

    pub(crate) fn number(&self) -> u16 {
        self.number
    }
}

/// A free TCP port on 127.0.0.1. While this process lives, no other call gives out the same one,
/// here or in another process.
pub fn free_port() -> Result<u16> {
    let port = Port::reserve()?;
    let number = port.number();
    std::mem::forget(port);
    Ok(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_can_be_served_but_not_reserved_again() {
        let number = free_port().unwrap();
        assert!(Port::claim(number).is_none());
        crate::wait_for("the port to be bound", || {
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()
        })
        .unwrap();
    }

    #[test]
    fn a_port_that_is_being_served_is_passed_over() {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert!(Port::claim(server.local_addr().unwrap().port()).is_none());
    }
}
