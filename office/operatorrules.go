package office

import (
	"cmp"
	"strconv"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/office/internal/rows"
	"holdco/office/spec"
	"holdco/policy"
)

// This file applies the cluster operator's settings to access requests: secrets, and the final rules, which override a firm's own.

// applyFinalRules refuses a request for a site that a final rule denies, since no grant could open that site. If a final rule
// says "ask", it marks the request so that The Board decides it.
func (tx *txn) applyFinalRules(r *rows.Request) error {
	target, isSite := strings.CutPrefix(r.Resource, netPrefix)
	if !isSite {
		return nil
	}
	host, portText := spec.SplitSite(target)
	// A wildcard or a range needs no check here: even once it is granted, the final rules still apply to each site within it.
	if strings.ContainsAny(host, "*/") {
		return nil
	}
	port, err := strconv.Atoi(cmp.Or(portText, "443"))
	manyPorts := err != nil
	if manyPorts {
		port = 443
	}
	for _, rule := range tx.state.FinalRules() {
		wide := policy.OnEveryPort(rule) // A final rule for a host holds against a grant on any port, as in package policy.
		one, err := policy.Compile([]policy.Layer{{Name: "final", Rules: []*api.Rule{wide}}}, policy.Options{})
		if err != nil {
			return err
		}
		switch d := one.Net(host, port, "", "", tx.now); {
		case d.Layer != "final", manyPorts && wide == rule:
			continue
		case d.Action == policy.Deny:
			return refuse(finallyDenied, target)
		case d.Action == policy.Ask:
			r.FinalRule = rule.GetId()
		}
		break
	}
	return nil
}

// checkSecretGrant refuses to grant a secret that doesn't exist, or that is a model's key. Only The Board sees the refusal, so
// that no worker learns which secrets exist. instead says what The Board can do about it.
func (tx *txn) checkSecretGrant(resource, instead string) error {
	name, isSecret := strings.CutPrefix(resource, secretPrefix)
	if !isSecret {
		return nil
	}
	switch hosts := tx.state.SecretHosts(name); {
	case hosts == nil:
		return refuse("there is no secret named %s; store it with `holdco secret set %[1]s --host HOST`, or %s", name, instead)
	case overlap(hosts, spec.ModelHosts(tx.spec)):
		return refuse("%s is the key to a model, whose use would escape the firm's budget; %s", name, instead)
	}
	return nil
}

var notInVariable = lazyre.New(`[^a-z0-9]+`)

// SecretVariable names the variable that holds a granted secret's placeholder.
func SecretVariable(name string) string {
	return "SECRET_" + strings.ToUpper(notInVariable().ReplaceAllString(strings.ToLower(name), "_"))
}
