// Package security tests logins, rights and quotas on the built binary.
package security
