//go:build linux

package demo

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"time"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/lazyre"
	"holdco/internal/node"
	"holdco/office"
)

var pageTitle = lazyre.New(`<title>([^<]{1,200})</title>`)

// Verify checks that each ended firm met its goal, that its site serves a page, and that its board pack is on its drive.
func (d *Demo) Verify(ctx context.Context, firms []*api.Firm) (err error) {
	for _, firm := range firms {
		if firm.GetOutcome() != office.OutcomeGoalMet {
			err = errors.Join(err, fmt.Errorf("%s ended as %s: %s", firm.GetName(), firm.GetOutcome(), firm.GetReason()))
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(d.Stderr)
	for _, firm := range firms {
		if err := errors.Join(d.visitSite(ctx, firm), d.findBoardPack(ctx, firm)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) visitSite(ctx context.Context, firm *api.Firm) error {
	site, err := url.Parse(firm.GetSiteUrl())
	if err != nil {
		return err
	}
	// The request goes to the port's address, because a DNS resolver may not know that *.localhost is this machine.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.Local(d.Server.Ports.Site)+"/", nil)
	if err != nil {
		return err
	}
	request.Host = site.Host
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	title := pageTitle().FindSubmatch(page)
	if err != nil || response.StatusCode != http.StatusOK || title == nil {
		return errors.Join(fmt.Errorf("%s answers %s, and not with the firm's page", site, response.Status), err)
	}
	console.Note(d.Stderr, "%s answers %s with %q (%s).", site, response.Status, html.UnescapeString(string(title[1])), console.ByteSize(int64(len(page))))
	return nil
}

func (d *Demo) findBoardPack(ctx context.Context, firm *api.Firm) error {
	drive, err := d.Client.ListDrive(ctx, &api.Name{Name: firm.GetName()})
	if err != nil {
		return err
	}
	for _, file := range drive.GetFiles() {
		if file.GetPath() == firm.GetBoardPack() {
			console.Note(d.Stderr, "The board pack is on the drive: %s, by %s (%s).", file.GetPath(), file.GetAuthor(), console.ByteSize(file.GetBlob().GetSize()))
			return nil
		}
	}
	return fmt.Errorf("%s is not on the drive of %s", firm.GetBoardPack(), firm.GetName())
}
