// @ts-check
// Drives KafkaJS. The commands are described in ../README.md.
const { readFileSync } = require("node:fs");
const { CompressionCodecs, CompressionTypes, Kafka, logLevel, Partitioners } = require("kafkajs");

// @ts-expect-error: the codec's package has no type declarations.
CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");

/** @type {Record<string, import("kafkajs").CompressionTypes>} */
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy };

const [action, bootstrap, topic, ...args] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING });

/** @param {import("kafkajs").KafkaMessage} message */
function show({ offset, key, value }) {
  console.log(value === null ? `${offset}:${key}` : `${offset}:${key}=${value}`);
}

/** @param {string} codec */
async function produce(codec) {
  const lines = readFileSync(0, "utf8").trimEnd().split("\n");
  const messages = lines.map((line) => {
    const [key, value = null] = line.split("=");
    return { key, value, partition: 0 };
  });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages, compression: codecs[codec] });
  await producer.disconnect();
}

/**
 * Prints records in a group of its own making until `isLast` says so. KafkaJS cannot read outside a group.
 * @param {import("kafkajs").ConsumerConfig} config
 * @param {(message: import("kafkajs").KafkaMessage) => boolean} isLast
 * @param {string} [start]
 */
async function consume(config, isLast, start) {
  const consumer = kafka.consumer({ maxWaitTimeInMs: 10, ...config });
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
    if (start !== undefined) {
      // A seek is accepted only once the group is joined, and must come before the first fetch.
      consumer.on(consumer.events.GROUP_JOIN, () => consumer.seek({ topic, partition: 0, offset: start }));
    }
    /** @param {import("kafkajs").EachMessagePayload} payload */
    const eachMessage = async ({ message }) => {
      show(message);
      if (isLast(message)) resolve(undefined);
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  await consumer.disconnect();
}

/** @param {string[]} args */
async function read([fetchBytes, end, ...starts]) {
  for (const start of starts) {
    console.log(`from ${start}`);
    const config = { groupId: `reader-${process.pid}-${start}`, maxBytesPerPartition: Number(fetchBytes) };
    await consume(config, ({ offset }) => Number(offset) + 1 >= Number(end), start);
  }
}

/** @param {string[]} args */
async function group([groupId, _protocol, count]) {
  let left = Number(count);
  await consume({ groupId }, () => --left === 0);
}

async function transact() {
  const producer = kafka.producer({ transactionalId: topic, createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const n of ["1", "2", "3"]) {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ key: "txn", value: n, partition: 0 }] });
    await transaction.sendOffsets({
      consumerGroupId: topic,
      topics: [{ topic, partitions: [{ partition: 0, offset: n }] }],
    });
    await (n === "2" ? transaction.abort() : transaction.commit());
  }
  await producer.disconnect();
}

if (action === "produce") produce(args[0]);
else if (action === "read") read(args);
else if (action === "transact") transact();
else group(args);
