//! The fleet's topics as another system sees them, knowing only the schemas in `proto/schemas`.

use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use reglaze_integration_tests::{PATIENCE, Project, Topic, server};
use serde_json::Value;

/// The marker and the fingerprint of Avro's single-object encoding.
const FRAME: usize = 10;

/// One topic, which the fleet has created.
pub struct Wire {
    topic: Topic,
    schema: Schema,
}

impl Wire {
    pub fn new(project: &Project, topic: &str) -> Self {
        let record = match topic {
            "jobs" => "job",
            "results" => "job_result",
            "events" => "event",
            _ => "request",
        };
        let path = format!("{}/../proto/schemas/{record}.avsc", env!("CARGO_MANIFEST_DIR"));
        let schema = Schema::parse_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        Self { topic: Topic::new(&format!("{}.{topic}", project.prefix()), 1), schema }
    }

    pub fn send_bytes(&self, partition: i32, payload: impl AsRef<[u8]>) {
        self.topic.send(partition, payload);
    }

    pub fn send(&self, partition: i32, record: &Value) {
        let record = Avro::try_from(record.clone()).unwrap().resolve(&self.schema).unwrap();
        let body = GenericDatumWriter::builder(&self.schema).build().unwrap().write_value_to_vec(record).unwrap();
        self.send_bytes(partition, [&[0xC3, 0x01][..], &self.schema.fingerprint::<Rabin>().bytes, &body].concat());
    }

    /// All that the topic holds.
    pub fn messages(&self) -> Vec<OwnedMessage> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", server("KAFKA")).set("group.id", "tests").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().unwrap();
        let metadata = consumer.fetch_metadata(Some(&self.topic.name), PATIENCE).unwrap();
        let mut unfinished: Vec<i32> =
            metadata.topics()[0].partitions().iter().map(|partition| partition.id()).collect();
        let mut all = TopicPartitionList::new();
        for partition in &unfinished {
            all.add_partition_offset(&self.topic.name, *partition, Offset::Offset(0)).unwrap();
        }
        consumer.assign(&all).unwrap();
        let mut messages = Vec::new();
        while !unfinished.is_empty() {
            match consumer.poll(PATIENCE).unwrap() {
                Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|partition| *partition != ended),
                message => messages.push(message.unwrap().detach()),
            }
        }
        messages
    }

    pub fn records(&self) -> Vec<Value> {
        let reader = GenericDatumReader::builder(&self.schema).build().unwrap();
        let record = |message: &OwnedMessage| reader.read_value(&mut &message.payload().unwrap()[FRAME..]).unwrap();
        self.messages().iter().map(|message| record(message).try_into().unwrap()).collect()
    }
}
