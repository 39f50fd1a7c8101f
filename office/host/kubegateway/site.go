package kubegateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdco/office/site"
)

const (
	// siteService is the Service in prod whose first port is the product site.
	siteService = "site"
	// siteAddressTTL is how long the Service's address is used before it is looked up again.
	siteAddressTTL = time.Second
	// maxVisits is how many requests and WebSockets the site may have open at once.
	maxVisits        = 512
	siteCheckTimeout = 20 * time.Second
)

var errNoSite = errors.New("prod has no Service named " + siteService)

// siteState is what the host needs to proxy visitors to the site: a transport, a count of visits, and the cached address.
type siteState struct {
	transport *http.Transport
	visits    atomic.Int32

	mu      sync.Mutex
	asked   time.Time
	address string
	err     error
}

func (c *kubeNode) siteAddress(ctx context.Context) (string, error) {
	p := &c.site
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil || time.Since(p.asked) > siteAddressTTL {
		p.address, p.err = c.findSite(ctx)
		p.asked = time.Now()
	}
	return p.address, p.err
}

func (c *kubeNode) findSite(ctx context.Context) (string, error) {
	o, err := services.in(c.objects, prod).Get(ctx, siteService, meta.GetOptions{})
	if kerrors.IsNotFound(err) {
		return "", errNoSite
	} else if err != nil {
		return "", errors.New("the cluster does not answer")
	}
	service := decodeAs[struct {
		Spec struct {
			ClusterIP string
			Ports     []struct{ Port uint16 }
		}
	}](o).Spec
	address, err := netip.ParseAddr(service.ClusterIP)
	if err != nil || len(service.Ports) == 0 {
		return "", errors.New("the Service " + siteService + " in prod needs a clusterIP and a port")
	}
	return netip.AddrPortFrom(address, service.Ports[0].Port).String(), nil
}

// serveSite proxies a visitor to the site in prod, or serves the placeholder page if prod has no site.
func (c *kubeNode) serveSite(w http.ResponseWriter, r *http.Request) {
	defer c.site.visits.Add(-1)
	if c.site.visits.Add(1) > maxVisits {
		http.Error(w, "The product has all the visitors that it can take.", http.StatusServiceUnavailable)
		return
	}
	address, err := c.siteAddress(r.Context())
	if errors.Is(err, errNoSite) {
		site.Placeholder(c.company).ServeHTTP(w, r)
		return
	} else if err != nil {
		http.Error(w, "The product is down: "+err.Error()+".", http.StatusBadGateway)
		return
	}
	proxy := httputil.ReverseProxy{Transport: c.site.transport, FlushInterval: -1, ErrorLog: discardLog,
		Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", address },
		ModifyResponse: func(response *http.Response) error {
			response.Header.Del(site.PlaceholderHeader)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The product is down: "+errNoPod.Error()+".", http.StatusBadGateway)
		}}
	proxy.ServeHTTP(w, r)
}

var errNoPod = errors.New("no pod answers for the Service " + siteService + " in prod")

// maxRedirects is how many redirects a front page may make, within its own site.
const maxRedirects = 5

// checkSite fetches the front page under the given host name. It returns an error unless it gets a page that is not empty.
func (c *kubeNode) checkSite(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, siteCheckTimeout)
	defer cancel()
	address, err := c.siteAddress(ctx)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/", nil)
	if err != nil {
		return err
	}
	request.Host, request.Close = host, true
	visitor := http.Client{Transport: c.site.transport, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects || next.URL.Scheme != "http" || next.URL.Host != address && next.URL.Host != host {
			return http.ErrUseLastResponse
		}
		next.URL.Host, next.Host = address, host
		return nil
	}}
	response, err := visitor.Do(request)
	if err != nil {
		return errNoPod
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the front page answers %d", response.StatusCode)
	}
	if _, err := io.ReadFull(response.Body, make([]byte, 1)); err != nil {
		return errors.New("the front page is empty")
	}
	return nil
}
