package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"hash"
	"strings"
)

// Kafka's bounds on the work factor of a SCRAM credential.
const (
	minScramIterations = 4096
	maxScramIterations = 16384
)

// ScramMechanism is a SCRAM variant, numbered as in the protocol.
type ScramMechanism int8

const (
	ScramSHA256 ScramMechanism = 1
	ScramSHA512 ScramMechanism = 2
)

var scramMechanisms = []ScramMechanism{ScramSHA256, ScramSHA512}

// scramMechanismNamed returns 0 for a name that is not a SCRAM variant's.
func scramMechanismNamed(name string) ScramMechanism {
	for _, mechanism := range scramMechanisms {
		if mechanism.String() == name {
			return mechanism
		}
	}
	return 0
}

func (m ScramMechanism) String() string {
	switch m {
	case ScramSHA256:
		return "SCRAM-SHA-256"
	case ScramSHA512:
		return "SCRAM-SHA-512"
	}
	return fmt.Sprintf("mechanism %d", int8(m))
}

func (m ScramMechanism) newHash() hash.Hash {
	if m == ScramSHA512 {
		return sha512.New()
	}
	return sha256.New()
}

func (m ScramMechanism) digest(data []byte) []byte {
	h := m.newHash()
	h.Write(data)
	return h.Sum(nil)
}

func (m ScramMechanism) sign(key []byte, text string) []byte {
	h := hmac.New(m.newHash, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// ScramCredential lets a server check a password that it does not know.
type ScramCredential struct {
	Salt       []byte `json:"salt"`
	Iterations int32  `json:"iterations"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

func (m ScramMechanism) credential(saltedPassword, salt []byte, iterations int32) ScramCredential {
	return ScramCredential{
		Salt:       salt,
		Iterations: iterations,
		StoredKey:  m.digest(m.sign(saltedPassword, "Client Key")),
		ServerKey:  m.sign(saltedPassword, "Server Key"),
	}
}

// derive takes the password's bytes as they are: Kafka does not apply SASLprep.
func (m ScramMechanism) derive(password string, salt []byte, iterations int32) (ScramCredential, error) {
	salted, err := pbkdf2.Key(m.newHash, password, salt, int(iterations), m.newHash().Size())
	return m.credential(salted, salt, iterations), err
}

type scramUser struct {
	name      string
	mechanism ScramMechanism
}

// scramUsers looks credentials up for logins.
type scramUsers struct {
	lookup   func(scramUser) (ScramCredential, bool)
	decoyKey []byte
}

// credentialOf gives an unknown user a stable decoy that no password matches,
// so that the exchange does not reveal which users exist.
func (u *scramUsers) credentialOf(user scramUser) ScramCredential {
	if credential, ok := u.lookup(user); ok {
		return credential
	}
	return ScramCredential{Salt: user.mechanism.sign(u.decoyKey, user.name)[:26], Iterations: minScramIterations}
}

func (u *scramUsers) verify(user scramUser, password string) bool {
	want := u.credentialOf(user)
	got, err := user.mechanism.derive(password, want.Salt, want.Iterations)
	return err == nil && hmac.Equal(got.StoredKey, want.StoredKey)
}

// scramLogin is the server's side of RFC 5802. It is written here because the
// libraries reject the nonce that librdkafka before 2.6.1 sends, and Kafka
// accepts it.
type scramLogin struct {
	mechanism ScramMechanism
	users     *scramUsers

	// Set by the first step.
	user       string
	credential ScramCredential
	gs2Header  string
	nonce      string
	transcript string
}

func (l *scramLogin) Step(message []byte) (reply []byte, principal string, err error) {
	if l.nonce == "" {
		reply, err = l.challenge(string(message))
		return reply, "", err
	}
	if reply, err = l.verify(string(message)); err != nil {
		return nil, "", err
	}
	return reply, userPrefix + l.user, nil
}

var scramNameEscapes = strings.NewReplacer("=2C", ",", "=3D", "=")

// challenge answers "n,[a=user],n=user,r=nonce[,extensions]".
func (l *scramLogin) challenge(message string) ([]byte, error) {
	fields := strings.SplitN(message, ",", 5)
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, malformedLogin("the first SCRAM message is malformed or asks for channel binding")
	}
	name, hasName := strings.CutPrefix(fields[2], "n=")
	clientNonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !hasName || !hasNonce || name == "" || clientNonce == "" {
		return nil, malformedLogin("the first SCRAM message needs a user name and a nonce")
	}
	if fields[1] != "" && fields[1] != "a="+name {
		return nil, malformedLogin("a user cannot act as another")
	}
	l.user = scramNameEscapes.Replace(name)
	l.credential = l.users.credentialOf(scramUser{l.user, l.mechanism})
	l.gs2Header = fields[0] + "," + fields[1] + ","
	l.nonce = clientNonce + rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", l.nonce, base64.StdEncoding.EncodeToString(l.credential.Salt), l.credential.Iterations)
	l.transcript = message[len(l.gs2Header):] + "," + reply
	return []byte(reply), nil
}

// verify answers "c=header,r=nonce[,extensions],p=proof".
func (l *scramLogin) verify(message string) ([]byte, error) {
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	fields := strings.SplitN(signed, ",", 3)
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	if err != nil || len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(l.gs2Header)) ||
		!strings.HasPrefix(fields[1], "r=") || !strings.HasSuffix(fields[1], l.nonce) {
		return nil, malformedLogin("the final SCRAM message is malformed or belongs to another exchange")
	}
	transcript := l.transcript + "," + signed
	clientKey := l.mechanism.sign(l.credential.StoredKey, transcript)
	if len(proof) != len(clientKey) {
		return nil, errBadLogin
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(l.mechanism.digest(clientKey), l.credential.StoredKey) {
		return nil, errBadLogin
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(l.mechanism.sign(l.credential.ServerKey, transcript))), nil
}
