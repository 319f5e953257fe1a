<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>winnow.test</groupId>
  <artifactId>debezium</artifactId>
  <version>1</version>
  <description>Debezium's PostgreSQL connector, as a plug-in for Kafka Connect.</description>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.7.1.Final</version>
    </dependency>
  </dependencies>
</project>
