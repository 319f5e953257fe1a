import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Counts the records of "words" by key into "counts". Each argument is a key=value setting. */
public final class StreamsCount {
  private StreamsCount() {}

  /** Counts until the process is killed. */
  public static void main(String[] args) {
    var config = new Properties();
    for (String setting : args) {
      String[] parts = setting.split("=", 2);
      config.put(parts[0], parts[1]);
    }

    var builder = new StreamsBuilder();
    builder.stream("words", Consumed.with(Serdes.String(), Serdes.String()))
        .groupByKey()
        .count(Materialized.as("tally"))
        .toStream()
        .mapValues(count -> Long.toString(count))
        .to("counts", Produced.with(Serdes.String(), Serdes.String()));

    var streams = new KafkaStreams(builder.build(), config);
    streams.setGlobalStateRestoreListener(new RestoreReporter());
    streams.start();
  }

  private static final class RestoreReporter implements StateRestoreListener {
    @Override
    public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long records) {
      System.out.println("restored " + records + " records from " + partition);
    }
  }
}
