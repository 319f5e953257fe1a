package config

// Identity and folders.
var (
	NodeID   = intSetting("node.id", 1, "This node's number, unique in its cluster.", atLeast(0), orElse(brokerID.Setting))
	brokerID = intSetting("broker.id", 0, "Stands in for node.id while that is not set.", atLeast(0), noDefault)

	Rack = stringSetting("broker.rack", "", "Where this node stands. A partition's replicas go to different racks.", noDefault)

	ProcessRoles = listSetting("process.roles", "broker,controller",
		"broker serves clients and holds partitions; controller takes part in keeping the metadata.", oneOf("broker", "controller"))

	LogDirs = listSetting("log.dirs", "./winnow-data", "The folders that hold the data. They are created if missing.", orElse(logDir.Setting))
	logDir  = listSetting("log.dir", "", "Stands in for log.dirs while that is not set.", noDefault)
)

// Addresses; Layers.Endpoints reads them together.
var (
	Listeners = listSetting("listeners", "PLAINTEXT://127.0.0.1:9092",
		"Where to listen, as NAME://host:port. An empty host means every interface, and port 0 any free port.")
	AdvertisedListeners = listSetting("advertised.listeners", "",
		"The addresses that clients and other brokers are told to use, where they differ from listeners.", noDefault)
	ListenerProtocols = stringSetting("listener.security.protocol.map",
		"SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"Each listener's protocol, as NAME:PROTOCOL pairs.")
	ControllerListenerNames = listSetting("controller.listener.names", "CONTROLLER",
		"The listeners that carry the cluster's metadata rather than clients. One node alone does not open them.")
	InterBrokerListenerName = stringSetting("inter.broker.listener.name", "",
		"The listener that brokers call each other on. The first one serves while this is not set.", noDefault)
	InterBrokerProtocol = stringSetting("security.inter.broker.protocol", "PLAINTEXT",
		"Names the inter-broker listener while inter.broker.listener.name is not set.",
		oneOf(string(Plaintext), string(SSL), string(SASLPlaintext), string(SASLSSL)))

	HTTPListener = stringSetting("http.listener", "127.0.0.1:8092",
		"Where the console, the API and the metrics are served, as host:port or https://host:port.")
	HTTPAdvertisedAddress = stringSetting("http.advertised.address", "",
		"The host:port at which commands reach http.listener, where that differs. It starts with https:// behind a proxy that ends TLS.", noDefault)
)
