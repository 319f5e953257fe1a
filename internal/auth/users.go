package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// userRow is a stored SCRAM user.
type userRow struct {
	Name        string                     `json:"name"`
	Credentials map[string]ScramCredential `json:"credentials"` // by the mechanism's name
	// Seeded names the mechanisms that the properties file has given this user,
	// so that a restart does not undo a later change or deletion.
	Seeded []string `json:"seeded,omitempty"`
}

// Users is the cluster's list of SCRAM users.
type Users struct {
	table table[userRow, map[string]userRow]
}

func indexUserRows(rows []userRow, _ bool) map[string]userRow {
	byName := make(map[string]userRow, len(rows))
	for _, row := range rows {
		byName[row.Name] = row
	}
	return byName
}

func (u *Users) lookup(user scramUser) (ScramCredential, bool) {
	credential, ok := u.table.view()[user.name].Credentials[user.mechanism.String()]
	return credential, ok
}

// ScramInfo is what may be shown of a credential.
type ScramInfo struct {
	Mechanism  ScramMechanism
	Iterations int32
}

// Describe returns the credentials of every user that has any.
func (u *Users) Describe() map[string][]ScramInfo {
	described := map[string][]ScramInfo{}
	for name, row := range u.table.view() {
		for _, mechanism := range scramMechanisms {
			if credential, ok := row.Credentials[mechanism.String()]; ok {
				described[name] = append(described[name], ScramInfo{mechanism, credential.Iterations})
			}
		}
	}
	return described
}

// ScramChange sets or deletes one of a user's credentials.
type ScramChange struct {
	Mechanism      ScramMechanism
	Delete         bool
	Iterations     int32
	Salt           []byte
	SaltedPassword []byte
}

func (c ScramChange) validate() error {
	switch {
	case !slices.Contains(scramMechanisms, c.Mechanism):
		return errcode.New(kerr.UnsupportedSaslMechanism, "%s is not SCRAM-SHA-256 or SCRAM-SHA-512", c.Mechanism)
	case c.Delete:
		return nil
	case c.Iterations < minScramIterations || c.Iterations > maxScramIterations:
		return errcode.New(kerr.UnacceptableCredential, "iterations must be from %d to %d", minScramIterations, maxScramIterations)
	case len(c.Salt) == 0 || len(c.Salt) > maxNameBytes || len(c.SaltedPassword) == 0:
		return errcode.New(kerr.UnacceptableCredential, "a credential needs a salted password, and a salt of at most %d bytes", maxNameBytes)
	}
	return nil
}

// Alter makes all of the changes to one user, or none.
func (u *Users) Alter(ctx context.Context, name string, changes []ScramChange) error {
	if name == "" || !validName(name) {
		return errcode.New(kerr.UnacceptableCredential, "a user needs a name of 1 to %d bytes of UTF-8", maxNameBytes)
	}
	for i, change := range changes {
		if err := change.validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(changes[:i], func(earlier ScramChange) bool { return earlier.Mechanism == change.Mechanism }) {
			return errcode.New(kerr.DuplicateResource, "the request changes this user's %s credential twice", change.Mechanism)
		}
	}
	err := u.edit(ctx, name, func(row *userRow) error {
		for _, change := range changes {
			mechanism := change.Mechanism.String()
			switch _, exists := row.Credentials[mechanism]; {
			case !change.Delete:
				row.Credentials[mechanism] = change.Mechanism.credential(change.SaltedPassword, change.Salt, change.Iterations)
			case exists:
				delete(row.Credentials, mechanism)
			default:
				return errcode.New(kerr.ResourceNotFound, "this user has no %s credential to delete", mechanism)
			}
		}
		return nil
	})
	for _, change := range changes {
		if change.Delete {
			auditlog.Record(ctx, err, "deleted a user's password", "user", name, "mechanism", change.Mechanism.String())
		} else {
			auditlog.Record(ctx, err, "set a user's password", "user", name, "mechanism", change.Mechanism.String())
		}
	}
	return err
}

func (u *Users) edit(ctx context.Context, name string, change func(*userRow) error) error {
	key := keyOf(name)
	return u.table.metadata.Update(ctx, func(draft *meta.Draft) error {
		row, err := u.table.get(draft, key)
		if err != nil {
			return err
		}
		if row.Credentials == nil {
			row.Name, row.Credentials = name, map[string]ScramCredential{}
		}
		if err := cmp.Or(change(&row), u.table.checkRoom(draft, key)); err != nil {
			return err
		}
		if len(row.Credentials) == 0 && len(row.Seeded) == 0 {
			draft.DeleteRecord(u.table.namespace, key)
		} else {
			u.table.put(draft, key, row)
		}
		return nil
	})
}

// initialUser is a SCRAM user that the properties file creates.
type initialUser struct {
	scramUser
	password string
}

var initialUserSyntax = regexp.MustCompile(
	`^\s*(SCRAM-SHA-256|SCRAM-SHA-512)\s*=\s*\[\s*name=("[^"]+"|[^,\]"]+),\s*password=("[^"]+"|[^,\]"]+)\]\s*(?:,|$)`)

// parseInitialUsers reads a list in the form that Kafka's storage tool takes
// for --add-scram. Its error quotes nothing, as the text holds passwords.
func parseInitialUsers(text string) ([]initialUser, error) {
	var users []initialUser
	for strings.TrimSpace(text) != "" {
		match := initialUserSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("entry %d is not like SCRAM-SHA-256=[name=alice,password=secret]", len(users)+1)
		}
		text = text[len(match[0]):]
		user := scramUser{strings.Trim(match[2], `" `), scramMechanismNamed(match[1])}
		users = append(users, initialUser{user, strings.Trim(match[3], `"`)})
	}
	return users, nil
}

// seed creates a user once in the life of the cluster.
func (u *Users) seed(ctx context.Context, user initialUser) error {
	mechanism := user.mechanism.String()
	if slices.Contains(u.table.view()[user.name].Seeded, mechanism) {
		return nil
	}
	credential, err := user.mechanism.derive(user.password, []byte(rand.Text()), minScramIterations)
	if err != nil {
		return err
	}
	return u.edit(ctx, user.name, func(row *userRow) error {
		if slices.Contains(row.Seeded, mechanism) {
			return nil
		}
		row.Seeded = append(row.Seeded, mechanism)
		if _, exists := row.Credentials[mechanism]; !exists {
			row.Credentials[mechanism] = credential
		}
		return nil
	})
}
