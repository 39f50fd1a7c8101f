package netguard

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"holdco/policy"
	"holdco/record"
)

const (
	dnsPort    = 53
	maxUDPSize = 1232
)

func (l *Link) serveUDP() {
	buffer := make([]byte, maxUDPSize)
	for {
		n, from, err := l.dns.ReadFrom(buffer)
		if err != nil {
			if !l.retryAfterError(err) {
				return
			}
			continue
		}
		if !l.startLookup() {
			continue
		}
		packet := slices.Clone(buffer[:n])
		l.tasks.Go(func() {
			defer l.lookups.Release(1)
			if reply := l.answerPacket(packet, true); reply != nil {
				_, _ = l.dns.WriteTo(reply, from) // if the reply is lost, the guest asks again
			}
		})
	}
}

func (l *Link) serveDNSStream(conn net.Conn) {
	stream := &dns.Conn{Conn: conn}
	for {
		_ = conn.SetDeadline(time.Now().Add(l.guard.limits.openingTimeout))
		packet, err := stream.ReadMsgHeader(nil)
		if err != nil || !l.startLookup() {
			return
		}
		reply := l.answerPacket(packet, false)
		l.lookups.Release(1)
		if reply == nil {
			return
		}
		if _, err := stream.Write(reply); err != nil {
			return
		}
	}
}

// startLookup waits until the sandbox may make another lookup. It reports false if the link has closed.
func (l *Link) startLookup() bool {
	return l.lookupRate.Wait(l.ctx) == nil && l.recorder.waitForRateLimit(l.ctx) && l.lookups.Acquire(l.ctx, 1) == nil
}

// answerPacket returns the reply to a DNS query, or nil if packet is not a query. The packet itself is never forwarded, so a guest
// can't send data out in any part of it but an allowed name.
func (l *Link) answerPacket(packet []byte, udp bool) []byte {
	var query, reply dns.Msg
	if err := query.Unpack(packet); err != nil || query.Response {
		l.recorder.decision(policy.Refuse("malformed", "what came to port 53 is not a DNS query"), record.Traffic{EventKind: record.KindDNS})
		return nil
	}
	reply.SetReply(&query)
	reply.RecursionAvailable = true
	size := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		size = min(int(opt.UDPSize()), maxUDPSize)
		reply.SetEdns0(maxUDPSize, false)
	}
	if query.Opcode == dns.OpcodeQuery && len(query.Question) == 1 && query.Question[0].Qclass == dns.ClassINET {
		l.answer(query.Question[0], &reply)
	} else {
		reply.Rcode = dns.RcodeNotImplemented
		l.recorder.decision(policy.Refuse("malformed", "only plain queries with one question are answered"), record.Traffic{EventKind: record.KindDNS})
	}
	if udp {
		reply.Truncate(size)
	}
	packed, _ := reply.Pack()
	return packed
}

// answer decides on one DNS question, fills in reply and records the decision.
func (l *Link) answer(q dns.Question, reply *dns.Msg) {
	r := l.rules.Load()
	name, d := r.lookup(q.Name, l.guard.config.Now())
	about := record.Traffic{EventKind: record.KindDNS, Host: name, QueryType: dns.Type(q.Qtype).String()}
	// Clients ask for these types along with A, and get an empty answer. Guests have no IPv6, and an HTTPS record would lead them
	// to use QUIC and to encrypt the server name.
	besideA := q.Qtype == dns.TypeAAAA || q.Qtype == dns.TypeHTTPS || q.Qtype == dns.TypeSVCB
	switch {
	case d.Action != policy.Deny && q.Qtype != dns.TypeA && !besideA: // No rule could allow this type, so file no access request.
		reply.Rcode = dns.RcodeNotImplemented
		l.recorder.decision(policy.Refuse("record-type", "only addresses are looked up"), about)
		return
	case d.Action != policy.Allow:
	case besideA:
		return
	default:
		d = l.answerAddresses(r, name, d, reply, &about)
	}
	if d.Action != policy.Allow {
		// REFUSED would be the more accurate code, but resolvers retry it, and musl waits for its timeout.
		reply.Rcode = dns.RcodeNameError
		if opt := reply.IsEdns0(); opt != nil {
			opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeBlocked, ExtraText: clip(d.Reason, 160)})
		}
	}
	l.recorder.decision(d, about)
	l.recorder.ask(d, name, 0)
}

// lookup decides whether the name in a query may be resolved, and returns the name in canonical form.
func (r *ruleset) lookup(spelling string, now time.Time) (name string, d policy.Decision) {
	name, err := policy.CanonicalHost(spelling)
	switch {
	case err != nil:
		return spelling, policy.Refuse("malformed", "%v", err)
	case isAddress(name):
		return name, policy.Refuse("malformed", "%s is an address, not a name", name)
	}
	return name, r.policy.Lookup(name, now)
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// answerAddresses adds an allowed name's addresses to reply. It returns d, or a refusal if the policy denies all of the addresses.
func (l *Link) answerAddresses(r *ruleset, name string, d policy.Decision, reply *dns.Msg, about *record.Traffic) policy.Decision {
	give := func(addr netip.Addr) {
		header := dns.RR_Header{Name: reply.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: uint32(answerTTL.Seconds())}
		reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		about.Addresses = append(about.Addresses, addr.String())
	}
	if addr, ok := r.services[name]; ok {
		give(addr)
		return d
	}
	addrs, err := l.resolver.resolve(l.ctx, name)
	if err != nil {
		about.Error, reply.Rcode = err.Error(), dns.RcodeServerFailure
		if notFound(err) {
			reply.Rcode = dns.RcodeNameError
		}
	}
	refusal := d
	for _, addr := range addrs {
		if why, closed := r.policy.Closed(l.guard.target(name, addr, 0)); closed {
			refusal = why
		} else if addr.Is4() {
			l.resolver.remember(name, addr)
			give(addr)
		}
	}
	// Two kinds of name get a made-up address if they have no usable real one, so that the guest still connects. One is a name that
	// only the upstream proxy can resolve. The other is the host of the sandbox's own model, so that netguard can answer the model
	// request with the reason why that host can't be reached.
	forProxy := slices.Equal(addrs, leftToProxy) && refusal.Action == policy.Allow
	if addr := r.virtualAddress(name); len(about.Addresses) == 0 && addr.IsValid() && (forProxy || r.own != nil && r.own.at.host == name) {
		reply.Rcode = dns.RcodeSuccess
		l.resolver.remember(name, addr)
		give(addr)
	}
	if len(about.Addresses) == 0 {
		return refusal
	}
	return d
}
