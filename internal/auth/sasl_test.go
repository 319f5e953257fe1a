package auth

import (
	"context"
	"crypto/pbkdf2"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/controller/controllertest"
	"github.com/winnow/winnow/internal/errcode"
)

const allMechanisms = "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"

// logIn runs franz-go's client against the server's side.
func logIn(s *Security, mechanism, user, password string) (principal string, err error) {
	var login Login
	client := &Client{mechanism: mechanism, user: user, password: password}
	err = client.Login(context.Background(), func(_ context.Context, req kmsg.Request) (_ kmsg.Response, err error) {
		if handshake, ok := req.(*kmsg.SASLHandshakeRequest); ok {
			login, err = s.Access("SASL_PLAINTEXT").SASL.Start(handshake.Mechanism)
			return &kmsg.SASLHandshakeResponse{ErrorCode: errcode.Of(err)}, nil
		}
		resp := &kmsg.SASLAuthenticateResponse{}
		resp.SASLAuthBytes, principal, err = login.Step(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return resp, nil
	})
	return principal, err
}

func TestEveryMechanismAdmitsOnlyTheRightPassword(t *testing.T) {
	const user, password = "a=b,c", "pä ss,]"
	s := start(t, saslListener, allMechanisms,
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=PlainLoginModule required "user_a=b,c"="pä ss,]";`,
		`sasl.scram.initial.users=SCRAM-SHA-256=[name="a=b,c",password="pä ss,]"], SCRAM-SHA-512=[name="a=b,c",password="pä ss,]"]`)
	for _, mechanism := range s.Access("SASL_PLAINTEXT").SASL.Mechanisms {
		if principal, err := logIn(s, mechanism, user, password); err != nil || principal != "User:"+user {
			t.Errorf("%s: got %q, %v", mechanism, principal, err)
		}
		for _, wrong := range [][2]string{{user, "guess"}, {"nobody", password}} {
			if principal, err := logIn(s, mechanism, wrong[0], wrong[1]); principal != "" || err == nil || err.Error() != errBadLogin.Error() {
				t.Errorf("%s as %v: got %q, %v", mechanism, wrong, principal, err)
			}
		}
	}
}

// rfcLogin is at the point where RFC 7677's example has sent its challenge.
func rfcLogin(t testing.TB) *scramLogin {
	salt, err := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	check(t, err)
	credential, err := ScramSHA256.derive("pencil", salt, 4096)
	check(t, err)
	return &scramLogin{
		mechanism: ScramSHA256, user: "user", credential: credential, gs2Header: "n,,", nonce: rfcNonce,
		transcript: "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" + rfcNonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096",
	}
}

const (
	rfcNonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	rfcFinal = "c=biws,r=" + rfcNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
)

func TestScramMatchesTheRFCAndRefusesAReplay(t *testing.T) {
	reply, principal, err := rfcLogin(t).Step([]byte(rfcFinal))
	if check(t, err); principal != "User:user" || string(reply) != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("got %q for %q", reply, principal)
	}
	s := start(t, saslListener, "sasl.enabled.mechanisms=SCRAM-SHA-256")
	s.scramUsers.lookup = func(scramUser) (ScramCredential, bool) { return rfcLogin(t).credential, true }
	login, err := s.Access("SASL_PLAINTEXT").SASL.Start("SCRAM-SHA-256")
	check(t, err)
	_, _, err = login.Step([]byte("n,,n=user,r=rOprNGfwEbeRWgbNEkqO"))
	check(t, err)
	_, _, err = login.Step([]byte(rfcFinal))
	expectError(t, err, "another exchange")
}

func TestAUserCannotActAsAnother(t *testing.T) {
	s := start(t, saslListener, allMechanisms, `sasl.jaas.config=PlainLoginModule required user_ann="a";`)
	for mechanism, message := range map[string]string{"PLAIN": "admin\x00ann\x00a", "SCRAM-SHA-256": "n,a=admin,n=ann,r=x"} {
		login, err := s.Access("SASL_PLAINTEXT").SASL.Start(mechanism)
		check(t, err)
		_, _, err = login.Step([]byte(message))
		expectError(t, err, "cannot act as another")
	}
}

func newPassword(t *testing.T, mechanism ScramMechanism, password string) ScramChange {
	salted, err := pbkdf2.Key(mechanism.newHash, password, []byte("salt"), 8192, mechanism.newHash().Size())
	check(t, err)
	return ScramChange{Mechanism: mechanism, Iterations: 8192, Salt: []byte("salt"), SaltedPassword: salted}
}

func TestARestartDoesNotUndoChangesToInitialUsers(t *testing.T) {
	metadata := controllertest.Start(t, nil)
	settings := []string{
		saslListener, "sasl.enabled.mechanisms=SCRAM-SHA-256", `sasl.jaas.config=ScramLoginModule required username=broker password=x;`,
		"sasl.scram.initial.users=SCRAM-SHA-256=[name=ann,password=old],SCRAM-SHA-256=[name=bob,password=old]",
	}
	s := startOn(t, metadata, settings...)
	check(t, s.Users.Alter(t.Context(), "ann", []ScramChange{newPassword(t, ScramSHA256, "new")}))
	check(t, s.Users.Alter(t.Context(), "bob", []ScramChange{{Mechanism: ScramSHA256, Delete: true}}))

	s = startOn(t, metadata, settings...)
	for login, want := range map[[2]string]bool{{"ann", "new"}: true, {"ann", "old"}: false, {"bob", "old"}: false, {"broker", "x"}: true} {
		if _, err := logIn(s, "SCRAM-SHA-256", login[0], login[1]); (err == nil) != want {
			t.Errorf("%v: %v", login, err)
		}
	}
	if got := fmt.Sprint(s.Users.Describe()); got != "map[ann:[{SCRAM-SHA-256 8192}] broker:[{SCRAM-SHA-256 4096}]]" {
		t.Errorf("described %s", got)
	}
}

func TestABadChangeToAUserChangesNothing(t *testing.T) {
	s := start(t)
	good, weak := newPassword(t, ScramSHA256, "p"), newPassword(t, ScramSHA512, "p")
	weak.Iterations = 100
	for want, bad := range map[*kerr.Error]ScramChange{
		kerr.UnacceptableCredential:   weak,
		kerr.DuplicateResource:        good,
		kerr.UnsupportedSaslMechanism: {Mechanism: 3, Delete: true},
		kerr.ResourceNotFound:         {Mechanism: ScramSHA512, Delete: true},
	} {
		if err := s.Users.Alter(t.Context(), "ann", []ScramChange{good, bad}); !errors.Is(err, want) || len(s.Users.Describe()) > 0 {
			t.Errorf("got %v and the users %v, want %v", err, s.Users.Describe(), want)
		}
	}
}

// FuzzLogin checks that nobody gets in where there are no users.
func FuzzLogin(f *testing.F) {
	f.Add("n,,n=user,r=abc", rfcFinal)
	f.Add("y,a=u=2C,n=u=2C,r=abc,x=y", "c=,r=,p=")
	f.Add("\x00user\x00", "")
	offer := &SASL{
		Mechanisms: []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"},
		scramUsers: &scramUsers{lookup: func(scramUser) (ScramCredential, bool) { return ScramCredential{}, false }},
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, mechanism := range offer.Mechanisms {
			login, err := offer.Start(mechanism)
			check(t, err)
			challenge, early, _ := login.Step([]byte(first))
			nonce, _, _ := strings.Cut(string(challenge), ",")
			if _, late, _ := login.Step([]byte(strings.Replace(second, "r="+rfcNonce, nonce, 1))); early+late != "" {
				t.Errorf("%s admitted %q", mechanism, early+late)
			}
		}
	})
}
