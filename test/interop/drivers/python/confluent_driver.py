"""Drives confluent-kafka, and so a current librdkafka."""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from protocol import input_records, main, show


def produce(bootstrap: str, topic: str, codec: str) -> None:
    def check(error: KafkaError | None, _: Message) -> None:
        if error:
            sys.exit(str(error))

    producer = Producer(
        {
            "bootstrap.servers": bootstrap,
            "compression.type": codec,
            "enable.idempotence": True,
            "linger.ms": 500,
        }
    )
    producer.list_topics(topic)
    for key, value in input_records():
        producer.produce(topic, value, key, partition=0, on_delivery=check)
    producer.flush()


def read(bootstrap: str, topic: str, fetch_bytes: int, end: int, starts: list[int]) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 10,
            "max.partition.fetch.bytes": fetch_bytes,
        }
    )
    for start in starts:
        print("from", start)
        consumer.assign([TopicPartition(topic, 0, start)])
        while not reached(consumer.poll(), end):
            pass
    consumer.close()


def reached(message: Message | None, end: int) -> bool:
    if message is None:
        return False
    error = message.error()
    if error is None:
        show(message.offset(), message.key(), message.value())
        return False
    if error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return message.offset() == end


def group(bootstrap: str, topic: str, name: str, protocol: str, count: int) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": name,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([topic])
    for message in consumer.consume(count):
        if message.error():
            raise KafkaException(message.error())
        show(message.offset(), message.key(), message.value())
    consumer.close()


def transact(bootstrap: str, topic: str) -> None:
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": topic})
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": topic})
    producer.init_transactions()
    for n in (1, 2, 3):
        producer.begin_transaction()
        producer.produce(topic, str(n), "txn", partition=0)
        producer.flush()
        producer.send_offsets_to_transaction(
            [TopicPartition(topic, 0, n)], consumer.consumer_group_metadata()
        )
        if n == 2:
            producer.abort_transaction()
        else:
            producer.commit_transaction()
    consumer.close()


main(produce, read, group, transact)
