package config

const (
	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	defaultPrincipals  = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
	formatFromContent  = "Accepted for Kafka's sake: PEM and PKCS#12 are told apart by their content. A real JKS file must be converted."
	anyRenewal         = "Has no effect: a changed key store is used whatever its names."
	javaOnly           = "Has no effect: it chooses a part of Java."
)

var saslMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// TLS. Each may be given for one listener, as listener.name.<listener>.ssl.*.
var (
	KeystoreLocation = stringSetting("ssl.keystore.location", "",
		"A PEM or PKCS#12 file with this node's key and certificates. It is read again when it changes.", noDefault, perListener)
	KeystorePassword = passwordSetting("ssl.keystore.password", "The password of a PKCS#12 key store.", perListener)
	KeyPassword      = passwordSetting("ssl.key.password", "The password of an encrypted PEM key.", perListener)
	KeystoreKey      = passwordSetting("ssl.keystore.key", "This node's key as PEM text, in place of a file.", perListener)
	KeystoreChain    = passwordSetting("ssl.keystore.certificate.chain", "The certificates for ssl.keystore.key, as PEM text.", perListener)

	TruststoreLocation = stringSetting("ssl.truststore.location", "",
		"A PEM or PKCS#12 file with the authorities to trust. It is read again when it changes.", noDefault, perListener)
	TruststorePassword     = passwordSetting("ssl.truststore.password", "The password of a PKCS#12 trust store.", perListener)
	TruststoreCertificates = passwordSetting("ssl.truststore.certificates", "The authorities to trust as PEM text, in place of a file.", perListener)

	TLSClientAuth = stringSetting("ssl.client.auth", "none",
		"Whether clients must, or may, show a certificate.", oneOf("required", "requested", "none"), perListener)
	PrincipalMappingRules = stringSetting("ssl.principal.mapping.rules", "DEFAULT",
		"How a certificate's subject becomes a user name: DEFAULT or RULE:pattern/replacement/[L|U], tried in turn.", perListener)
	TLSHostCheck = stringSetting("ssl.endpoint.identification.algorithm", "https",
		"https checks that another node's certificate names its host. An empty value checks only the chain.", oneOf("https", ""), perListener)
	TLSProtocols = listSetting("ssl.enabled.protocols", "TLSv1.2,TLSv1.3",
		"The versions of TLS to offer. Those before 1.2 are never offered.", perListener)
	TLSCipherSuites = listSetting("ssl.cipher.suites", "",
		"The cipher suites to offer; empty means Go's defaults. TLS 1.3 needs both of its AES suites, and brings ChaCha20 along.", perListener)

	_ = stringSetting("ssl.keystore.type", "JKS", formatFromContent, oneOf("JKS", "PKCS12", "PEM"), perListener)
	_ = stringSetting("ssl.truststore.type", "JKS", formatFromContent, oneOf("JKS", "PKCS12", "PEM"), perListener)
	_ = stringSetting("ssl.protocol", "TLSv1.3", javaOnly, oneOf("TLS", "TLSv1.2", "TLSv1.3"), perListener, hidden)
	_ = stringSetting("ssl.keymanager.algorithm", "SunX509", javaOnly, oneOf("SunX509", "NewSunX509", "PKIX"), perListener, hidden)
	_ = stringSetting("ssl.trustmanager.algorithm", "PKIX", javaOnly, oneOf("SunX509", "PKIX"), perListener, hidden)
	_ = boolSetting("ssl.allow.dn.changes", false, anyRenewal, hidden)
	_ = boolSetting("ssl.allow.san.changes", false, anyRenewal, hidden)
	_ = stringSetting("ssl.secure.random.implementation", "", javaOnly, noDefault, perListener, hidden)
)

// Logins.
var (
	SASLMechanisms = listSetting("sasl.enabled.mechanisms", "",
		"The ways to log in on a SASL listener.", noDefault, oneOf(saslMechanisms...), perListener)
	JAASConfig = passwordSetting("sasl.jaas.config",
		"As listener.name.<listener>.<mechanism>.sasl.jaas.config: PLAIN's users, and the name and password with which this broker logs in to others.",
		perListener)
	InterBrokerMechanism = stringSetting("sasl.mechanism.inter.broker.protocol", "",
		"How brokers log in to each other. The listener's first mechanism serves while this is not set.", noDefault, oneOf(saslMechanisms...))
	InitialScramUsers = passwordSetting("sasl.scram.initial.users",
		"SCRAM users to create once, as SCRAM-SHA-256=[name=alice,password=secret],... Later changes and deletions stand.")
	MaxReauthMs = longSetting("connections.max.reauth.ms", 0,
		"A connection must log in again within this time, so that a changed password takes hold. 0 never asks.", actsAsAtLeast(0), perListener)

	_ = stringSetting("sasl.mechanism.controller.protocol", "",
		"Has no effect: nodes prove themselves on the controller listener by mutual TLS.", noDefault, hidden)
	_ = intSetting("sasl.server.max.receive.size", 512<<10,
		"Has no effect: a request before login may have 16 KiB.", perListener, hidden)
	_ = stringSetting("principal.builder.class", defaultPrincipals,
		"Must stay Kafka's default.", onlyDefault("Winnow cannot load Java classes"), perListener, hidden)
)

// Rights.
var (
	AuthorizerClass = stringSetting("authorizer.class.name", "",
		"Kafka's standard authorizer turns ACLs on. While this is empty, every client may do everything.", oneOf(standardAuthorizer, ""))
	SuperUsers = stringSetting("super.users", "",
		"The principals that may do everything, as User:admin;User:broker. List the brokers' own here.", noDefault)
	AllowEveryoneIfNoACL = boolSetting("allow.everyone.if.no.acl.found", false,
		"Whether a resource that no ACL covers is open to everyone, or only to super users.")
)
