package kafkaapi

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (a *API) describeScramUsers(_ context.Context, c *caller, req *kmsg.DescribeUserSCRAMCredentialsRequest, resp *kmsg.DescribeUserSCRAMCredentialsResponse) {
	if err := c.check(auth.Describe, auth.Cluster()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}
	known := a.Security.Users.Describe()
	var names []string
	for _, user := range req.Users {
		names = append(names, user.Name)
	}
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(known))
	}
	names, repeated := distinctEntries(names, func(name string) string { return name })
	for _, name := range names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		switch {
		case repeated[name]:
			result.ErrorCode, result.ErrorMessage = kerr.DuplicateResource.Code, errcode.Message(repeatedEntry("user"))
		case known[name] == nil:
			result.ErrorCode, result.ErrorMessage = kerr.ResourceNotFound.Code, new("this user has no SCRAM credential")
		default:
			for _, info := range known[name] {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(info.Mechanism), Iterations: info.Iterations})
			}
		}
		resp.Results = append(resp.Results, result)
	}
}

func (a *API) alterScramUsers(ctx context.Context, c *caller, req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) {
	changes := map[string][]auth.ScramChange{}
	for _, d := range req.Deletions {
		changes[d.Name] = append(changes[d.Name], auth.ScramChange{Mechanism: auth.ScramMechanism(d.Mechanism), Delete: true})
	}
	for _, u := range req.Upsertions {
		changes[u.Name] = append(changes[u.Name], auth.ScramChange{
			Mechanism: auth.ScramMechanism(u.Mechanism), Iterations: u.Iterations, Salt: u.Salt, SaltedPassword: u.SaltedPassword,
		})
	}

	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	refusal := c.check(auth.Alter, auth.Cluster())
	names := slices.Sorted(maps.Keys(changes))
	resp.Results = make([]kmsg.AlterUserSCRAMCredentialsResponseResult, len(names))
	forEachConcurrently(len(names), func(i int) {
		err := refusal
		if err == nil {
			err = a.Security.Users.Alter(ctx, names[i], changes[names[i]])
		}
		resp.Results[i] = kmsg.AlterUserSCRAMCredentialsResponseResult{User: names[i], ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
	})
}
