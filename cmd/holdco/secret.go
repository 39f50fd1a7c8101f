package main

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/usageerror"
)

const maxSecret = 8 << 10

func secretCommand() *cobra.Command {
	return group("secret", "Keep keys that sandboxes can use but never read",
		setSecretCommand(),
		listCommand("List secrets, without their values", callWithNoArgs((*api.Client).ListSecrets, showSecrets)),
		removeCommand("NAME", "Delete a secret, and pause the firms and sweeps that need it", callWithName((*api.Client).DeleteSecret, showDeletedSecret)),
	)
}

func showDeletedSecret(cmd *cobra.Command, change *api.SecretChange) error {
	if err := showRemoved(cmd, nil); err != nil {
		return err
	}
	if paused := change.GetPaused(); len(paused) > 0 {
		note(cmd, "Paused for want of it: %s. To let them go on, give the value to `holdco secret set %s --host %s`.",
			firstFew(paused), cmd.Flags().Arg(0), strings.Join(change.GetFormerHosts(), ","))
	}
	if len(change.GetSandboxes()) > 0 {
		note(cmd, "These sandboxes' requests with it are refused until it is set again: %s.", firstFew(change.GetSandboxes()))
	}
	return nil
}

// noteSecretChange says which secret was replaced, and which firms and sweeps were paused or resumed as a result.
func noteSecretChange(cmd *cobra.Command, change *api.SecretChange) {
	if former := change.GetFormerHosts(); len(former) > 0 {
		note(cmd, "It replaces the secret of that name, which was for %s.", strings.Join(former, ", "))
	}
	if paused := change.GetPaused(); len(paused) > 0 {
		note(cmd, "Paused, since this leaves them without a key: %s. `holdco firm show` or `sweep show` gives the fix.", firstFew(paused))
	}
	if resumed := change.GetResumed(); len(resumed) > 0 {
		note(cmd, "No longer waiting for a secret: %s.", firstFew(resumed))
	}
}

// firstFew lists the first few names, and counts the rest.
func firstFew(names []string) string {
	const maxListed = 10
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

func setSecretCommand() *cobra.Command {
	request := &api.SetSecretRequest{}
	cmd := &cobra.Command{
		Use:   "set NAME --host HOST",
		Short: "Store a secret, whose value comes from standard input",
		Long: `Store a secret, or replace one. Its value comes from standard input.

A sandbox gets a placeholder. Its host swaps that for the value, in requests to
the hosts that are named here and to no other.`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.Name = args[0]
			if strings.Contains(request.Name, "=") {
				return usageerror.Errorf("give the name alone; the value comes from standard input, where other users can't see it")
			}
			if len(request.Hosts) == 0 {
				return usageerror.Errorf("--host is missing; name the host that may be sent this secret, such as api.anthropic.com")
			}
			if request.Value, err = readSecret(cmd); err != nil {
				return err
			}
			return connected(cmd, func(client *api.Client) error {
				secret, err := client.SetSecret(cmd.Context(), request)
				if err != nil {
					return err
				}
				defer noteSecretChange(cmd, secret.GetChange())
				return showLine(cmd, secret, "Stored secret %s, for %s.", secret.Name, strings.Join(secret.Hosts, ", "))
			})
		},
	}
	cmd.Flags().StringSliceVar(&request.Hosts, "host", nil, "a `host` that may be sent the value (may be repeated)")
	return cmd
}

// readSecret reads a secret's value from standard input, without surrounding space or a byte order mark.
func readSecret(cmd *cobra.Command) (string, error) {
	data, err := readHidden(cmd, "Value (not shown): ", maxSecret+1)
	value := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading the value from standard input: %w", err)
	case len(data) > maxSecret:
		return "", usageerror.Errorf("the value is longer than the limit of %d bytes", maxSecret)
	case value == "":
		return "", usageerror.Errorf("standard input is empty; pipe the value in, and check that the variable that holds it is set")
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return "", usageerror.Errorf("the value must be one line of UTF-8 text, since it goes in an HTTP header")
	}
	return value, nil
}

func showSecrets(cmd *cobra.Command, reply *api.ListSecretsResponse) error {
	return showList(cmd, reply.Secrets, "There are no secrets.", "SECRET HOSTS UPDATED", func(s *api.Secret) []string {
		return []string{s.Name, strings.Join(s.Hosts, ","), dateTime(s.UpdatedAt)}
	})
}
