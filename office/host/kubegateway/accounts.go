package kubegateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	levelAdmin = "admin"
	// pipelineAccount is the ServiceAccount that applies releases. No worker's account can have this name, since those are named ID.LEVEL,
	// and a worker's id has no dot.
	pipelineAccount = "release.pipeline.prod"
	accountLabel    = "holdco/account"
	// tokenLifetime is the shortest that Kubernetes allows. A token is replaced when half of it has passed.
	tokenLifetime = 10 * time.Minute
)

// roles maps each level of grant to its ClusterRole in each namespace. "prod" is no grant: it is the last part of pipelineAccount, and
// gives that account its role. None of these roles can write a RoleBinding.
var roles = map[string]map[string]string{
	"read":     {dev: "view"},
	"write":    {dev: "edit"},
	levelAdmin: {dev: "edit", prod: "edit"},
	"prod":     {prod: "edit"},
}

// accountOf names a worker's ServiceAccount for one level of access. A change of level switches to another account, so the API
// server's caches can't leave the worker with its old rights.
func accountOf(worker, level string) string { return worker + "." + level }

type token struct {
	text    string
	renewAt time.Time
}

// token returns a token for an account, and creates the account if need be.
func (c *kubeNode) token(ctx context.Context, account string) (string, error) {
	c.tokensMu.Lock()
	defer c.tokensMu.Unlock()
	held, known := c.tokens[account]
	if known && time.Now().Before(held.renewAt) {
		return held.text, nil
	}
	if !known {
		if err := c.createAccount(ctx, account); err != nil {
			return "", err
		}
	}
	request := kind{"TokenRequest", "authentication.k8s.io", "v1", ""}.object(accountsNamespace, account,
		map[string]any{"spec": map[string]any{"expirationSeconds": int64(tokenLifetime.Seconds())}})
	reply, err := serviceAccounts.in(c.objects, accountsNamespace).Create(ctx, request, meta.CreateOptions{}, "token")
	if err != nil {
		return "", err
	}
	c.tokens[account] = token{stringField(reply, "status", "token"), time.Now().Add(tokenLifetime / 2)}
	return c.tokens[account].text, nil
}

// createAccount creates an account and its RoleBindings, and returns once the API server enforces them.
func (c *kubeNode) createAccount(ctx context.Context, account string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	own := serviceAccounts.object(accountsNamespace, account, nil)
	own.SetLabels(map[string]string{accountLabel: "true"})
	if err := apply(ctx, c.objects, firmKinds, own); err != nil {
		return err
	}
	for namespace, role := range roles[account[strings.LastIndexByte(account, '.')+1:]] {
		binding := roleBindings.object(namespace, account, map[string]any{
			"roleRef":  map[string]any{"apiGroup": roleBindings.group, "kind": "ClusterRole", "name": role},
			"subjects": []any{map[string]any{"kind": serviceAccounts.name, "namespace": accountsNamespace, "name": account}},
		})
		if err := apply(ctx, c.objects, []kind{roleBindings}, binding); err != nil {
			return err
		}
		review := accessReviews.object("", "", map[string]any{"spec": map[string]any{"user": "system:serviceaccount:" + accountsNamespace + ":" + account,
			"resourceAttributes": map[string]any{"namespace": namespace, "verb": "get", "resource": "pods"}}})
		if err := retry(ctx, func() error {
			reply, err := accessReviews.in(c.objects, "").Create(ctx, review, meta.CreateOptions{})
			if err != nil {
				return err
			}
			if allowed, _, _ := unstructured.NestedBool(reply.Object, "status", "allowed"); !allowed {
				return fmt.Errorf("the binding of %s in %s is not in force", account, namespace)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// syncAccounts gives each worker the account of its level, and removes all other accounts but pipelineAccount. An account's RoleBindings
// are removed first, because the API server accepts a deleted account's token for some seconds more.
func (c *kubeNode) syncAccounts(ctx context.Context, levels map[string]string) error {
	var wanted []string
	for worker, level := range levels {
		wanted = append(wanted, accountOf(worker, level))
	}
	if err := c.removeAccountsExcept(ctx, append(wanted, pipelineAccount)); err != nil {
		return err
	}
	for _, account := range wanted {
		if _, err := c.token(ctx, account); err != nil {
			return err
		}
	}
	return nil
}

func (c *kubeNode) removeAccountsExcept(ctx context.Context, except []string) error {
	c.tokensMu.Lock()
	defer c.tokensMu.Unlock()
	present, err := c.list(ctx, accountsNamespace, []kind{serviceAccounts}, accountLabel)
	for _, o := range present {
		account := o.GetName()
		if slices.Contains(except, account) {
			continue
		}
		delete(c.tokens, account)
		for _, namespace := range []string{prod, dev} {
			if err := remove(ctx, roleBindings.in(c.objects, namespace), account); err != nil {
				return err
			}
		}
		if err := remove(ctx, serviceAccounts.in(c.objects, accountsNamespace), account); err != nil {
			return err
		}
	}
	return err
}
