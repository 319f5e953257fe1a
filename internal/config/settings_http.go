package config

// Who may use the HTTP port.
var (
	HTTPAllowAnonymous = boolSetting("http.allow.anonymous", false,
		"Lets http.listener face the network although no login is needed. Whoever reaches it can then read and delete data, within the ACLs of User:ANONYMOUS.")
	HTTPAllowedHosts = listSetting("http.allowed.hosts", "",
		"Host names under which the HTTP port is reached, such as a proxy's. IP addresses, localhost and the advertised names always work.", noDefault)
)
