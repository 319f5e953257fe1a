"""Drives kafka-python."""

from itertools import islice

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

from protocol import input_records, main, show


def produce(bootstrap: str, topic: str, codec: str) -> None:
    producer = KafkaProducer(
        bootstrap_servers=bootstrap, compression_type=None if codec == "none" else codec, linger_ms=10_000
    )
    sent = [producer.send(topic, value, key, partition=0) for key, value in input_records()]
    producer.flush()
    for outcome in sent:
        outcome.get()
    producer.close()


def read(bootstrap: str, topic: str, fetch_bytes: int, end: int, starts: list[int]) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap,
        isolation_level="read_committed",
        auto_offset_reset="none",
        fetch_max_wait_ms=10,
        max_partition_fetch_bytes=fetch_bytes,
    )
    partition = TopicPartition(topic, 0)
    consumer.assign([partition])
    for start in starts:
        print("from", start)
        consumer.seek(partition, start)
        while consumer.position(partition) < end:
            for record in consumer.poll(timeout_ms=20).get(partition, []):
                show(record.offset, record.key, record.value)
    consumer.close()


def group(bootstrap: str, topic: str, name: str, _protocol: str, count: int) -> None:
    consumer = KafkaConsumer(topic, bootstrap_servers=bootstrap, group_id=name, auto_offset_reset="earliest")
    for record in islice(consumer, count):
        show(record.offset, record.key, record.value)
    consumer.close()


def transact(bootstrap: str, topic: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=topic)
    producer.init_transactions()
    for n in (1, 2, 3):
        producer.begin_transaction()
        producer.send(topic, str(n).encode(), b"txn", partition=0).get()
        producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(n, "", -1)}, topic)
        if n == 2:
            producer.abort_transaction()
        else:
            producer.commit_transaction()
    producer.close()


main(produce, read, group, transact)
