import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeSet;
import kafka.server.KafkaConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.server.config.AbstractKafkaConfig;
import org.apache.kafka.storage.internals.log.LogConfig;

/**
 * Asks Kafka's own validators about settings. With the argument "names", it prints every broker
 * setting. Otherwise it reads lines of "topic" or "broker", a name and a value, separated by tabs,
 * and prints for each "ok", or else "invalid" or "inconsistent" and Kafka's words. An inconsistent
 * value passes its own validator and fails a later check.
 */
public class Settings {
  private static final Map<String, String> NODE =
      Map.of(
          "node.id", "1",
          "process.roles", "broker,controller",
          "listeners", "PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093",
          "controller.listener.names", "CONTROLLER",
          "controller.quorum.bootstrap.servers", "127.0.0.1:9093");

  /** Lists the names, or answers each line of the input. */
  public static void main(String[] args) throws IOException {
    if (args.length > 0) {
      new TreeSet<>(AbstractKafkaConfig.CONFIG_DEF.names()).forEach(System.out::println);
      return;
    }
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] fields = line.split("\t", -1);
      boolean topic = fields[0].equals("topic");
      String verdict = "invalid ";
      try {
        validateAlone(topic, fields[1], fields[2]);
        verdict = "inconsistent ";
        validate(topic, fields[1], fields[2]);
        System.out.println("ok");
      } catch (RuntimeException refusal) {
        System.out.println(verdict + refusal.toString().replace('\n', ' '));
      }
    }
  }

  private static void validateAlone(boolean topic, String name, String value) {
    var keys = topic ? LogConfig.configKeys() : AbstractKafkaConfig.CONFIG_DEF.configKeys();
    ConfigDef.ConfigKey key = keys.get(name);
    Object parsed = ConfigDef.parseType(name, value, key.type);
    if (key.validator != null) {
      key.validator.ensureValid(name, parsed);
    }
  }

  private static void validate(boolean topic, String name, String value) {
    if (topic) {
      LogConfig.validate(Map.of(name, value));
      return;
    }
    Map<String, String> settings = new HashMap<>(NODE);
    settings.put(name, value);
    // A starting broker also checks the defaults that its settings give to topics.
    Map<String, Object> defaults = new KafkaConfig(settings, false).extractLogConfigMap();
    LogConfig.validateBrokerLogConfigValues(new LogConfig(defaults).values(), false);
  }
}
