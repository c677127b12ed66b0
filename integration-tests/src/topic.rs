//! A Kafka topic that a test writes to.

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::{PATIENCE, RUNTIME, server};

pub struct Topic {
    pub name: String,
    producer: FutureProducer,
}

impl Topic {
    /// Creates the topic unless it is there.
    pub fn new(name: &str, partitions: i32) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", server("KAFKA"));
        let admin: AdminClient<_> = config.create().unwrap();
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        RUNTIME.block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap();
        Self { name: name.to_owned(), producer: config.set("enable.idempotence", "true").create().unwrap() }
    }

    /// Returns when the broker has the message.
    pub fn send(&self, partition: i32, payload: impl AsRef<[u8]>) {
        let record = FutureRecord::<(), _>::to(&self.name).partition(partition).payload(payload.as_ref());
        RUNTIME.block_on(self.producer.send(record, PATIENCE)).unwrap();
    }
}
