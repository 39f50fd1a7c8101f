// Package e2e tests the built programs from outside, as users run them. Its tests read only what a user
// can: exit statuses, output, JSON and HTTP. Those that need root or more programs have the tag "full".
package e2e
