//! A slow line in front of a server on loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;

/// A TCP proxy that limits the speed of each connection's answers.
#[derive(Debug)]
pub struct Throttle {
    address: SocketAddr,
    is_dropped: Arc<AtomicBool>,
}

impl Throttle {
    /// Starts a proxy for the server at `host:port`.
    pub fn start(server: String, bytes_per_second: u32) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let throttle = Self { address: listener.local_addr()?, is_dropped: Arc::default() };
        let is_dropped = Arc::clone(&throttle.is_dropped);
        thread::spawn(move || {
            let clients = listener.incoming().take_while(|_| !is_dropped.load(Ordering::SeqCst));
            for client in clients.flatten() {
                let server = server.clone();
                thread::spawn(move || relay(&client, &server, bytes_per_second));
            }
        });
        Ok(throttle)
    }

    /// `host:port`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// The reference of the same image, by way of this proxy.
    pub fn reroute(&self, image: &str) -> String {
        format!("{}/{}", self.address, image.split_once('/').map_or(image, |(_, rest)| rest))
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::SeqCst);
        // Only a connection ends the wait for one.
        _ = TcpStream::connect(self.address);
    }
}

fn relay(client: &TcpStream, server: &str, bytes_per_second: u32) -> io::Result<()> {
    let server = &TcpStream::connect(server)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = io::copy(&mut { client }, &mut { server });
            _ = server.shutdown(Shutdown::Both);
        });
        _ = copy_slowly(server, client, bytes_per_second);
        client.shutdown(Shutdown::Both)
    })
}

fn copy_slowly(mut from: impl Read, mut to: impl Write, bytes_per_second: u32) -> io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        thread::sleep(Duration::from_secs(length as u64) / bytes_per_second);
        to.write_all(&buffer[..length])?;
    }
}
