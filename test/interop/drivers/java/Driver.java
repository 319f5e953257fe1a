import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's Java client. The commands are described in ../README.md. */
public final class Driver {
  private static final Duration POLL = Duration.ofMillis(20);

  private final Map<String, Object> config = new HashMap<>();
  private final String topic;

  private Driver(String bootstrap, String topic) {
    config.put("bootstrap.servers", bootstrap);
    this.topic = topic;
  }

  /** Runs the command that the first argument names. */
  public static void main(String[] args) throws Exception {
    Driver driver = new Driver(args[1], args[2]);
    switch (args[0]) {
      case "produce" -> driver.produce(args[3]);
      case "read" ->
          driver.read(args[3], Long.parseLong(args[4]), List.of(args).subList(5, args.length));
      case "group" -> driver.group(args[3], args[4], Integer.parseInt(args[5]));
      default -> throw new IllegalArgumentException("unknown command " + args[0]);
    }
  }

  private void produce(String codec) throws Exception {
    config.put("compression.type", codec);
    config.put("linger.ms", 10_000);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    List<Future<RecordMetadata>> sent = new ArrayList<>();
    try (var producer =
        new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      for (String line : input.lines().toList()) {
        String[] parts = line.split("=", 2);
        String value = parts.length == 2 ? parts[1] : null;
        sent.add(producer.send(new ProducerRecord<>(topic, 0, parts[0], value)));
      }
    }
    for (Future<RecordMetadata> outcome : sent) {
      outcome.get();
    }
  }

  private void read(String fetchBytes, long end, List<String> starts) {
    config.put("isolation.level", "read_committed");
    config.put("auto.offset.reset", "none");
    config.put("fetch.max.wait.ms", 10);
    config.put("max.partition.fetch.bytes", fetchBytes);
    var partition = new TopicPartition(topic, 0);
    try (var consumer = newConsumer()) {
      consumer.assign(List.of(partition));
      for (String start : starts) {
        System.out.println("from " + start);
        consumer.seek(partition, Long.parseLong(start));
        while (consumer.position(partition) < end) {
          consumer.poll(POLL).forEach(Driver::show);
        }
      }
    }
  }

  private void group(String name, String protocol, int count) {
    config.put("group.id", name);
    config.put("group.protocol", protocol);
    config.put("auto.offset.reset", "earliest");
    try (var consumer = newConsumer()) {
      consumer.subscribe(List.of(topic));
      for (int shown = 0; shown < count; ) {
        var records = consumer.poll(POLL);
        records.forEach(Driver::show);
        shown += records.count();
      }
      consumer.commitSync();
    }
  }

  private KafkaConsumer<String, String> newConsumer() {
    return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
  }

  private static void show(ConsumerRecord<String, String> record) {
    String value = record.value() == null ? "" : "=" + record.value();
    System.out.println(record.offset() + ":" + record.key() + value);
  }
}
