package capture

import (
	"encoding/binary"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const icmpPortUnreachable = 3

// redirect installs the nftables rules that send the sandbox's TCP and DNS to netguard's sockets. In nft's syntax, they are:
//
//	chain steer { type nat hook prerouting priority dstnat
//		meta l4proto tcp redirect to :15001
//		udp dport 53 redirect to :53 }
//	chain admit { type filter hook prerouting priority filter
//		tcp dport 15001 accept
//		udp dport 53 accept
//		reject }
//
// Other packets are rejected and not dropped, so that a program that tries QUIC or NTP fails at once instead of timing out.
func redirect() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "holdco"})
	addChain := func(name string, kind nftables.ChainType, priority *nftables.ChainPriority, rules ...[]expr.Any) {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: nftables.ChainHookPrerouting, Priority: priority})
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
		}
	}
	accept := &expr.Verdict{Kind: expr.VerdictAccept}
	addChain("steer", nftables.ChainTypeNAT, nftables.ChainPriorityNATDest,
		append(matchProtocol(unix.IPPROTO_TCP), redirectTo(relayPort)...),
		append(matchPort(unix.IPPROTO_UDP, dnsPort), redirectTo(dnsPort)...))
	addChain("admit", nftables.ChainTypeFilter, nftables.ChainPriorityFilter,
		append(matchPort(unix.IPPROTO_TCP, relayPort), accept),
		append(matchPort(unix.IPPROTO_UDP, dnsPort), accept),
		[]expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: icmpPortUnreachable}})
	return conn.Flush()
}

func matchProtocol(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{protocol}},
	}
}

func matchPort(protocol byte, port uint16) []expr.Any {
	return append(matchProtocol(protocol),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)})
}

func redirectTo(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.Redir{RegisterProtoMin: 1},
	}
}
