package server

import (
	"cmp"
	"time"

	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

func (s *Server) certificateLife() time.Duration {
	return cmp.Or(s.config.CertificateLife, pki.Lifetime)
}

func (s *Server) issue(peer pki.Peer, publicKey []byte) ([]byte, error) {
	return s.identity.Issue(peer, publicKey, s.certificateLife())
}

// reissue renews a node's certificate, for the key that the node joined with.
func (s *Server) reissue(peer pki.Peer) ([]byte, error) {
	return s.issue(peer, fsm.Get[*wire.Member](s.state.View(), peer.String()).GetPublicKey())
}

// renewOwnCertificate issues this server a new certificate. It needs no leader, so a cluster whose certificates expired while it
// was off can still start.
func (s *Server) renewOwnCertificate() error {
	certificate, err := s.issue(pki.Peer{Role: pki.Server, Name: s.name}, s.identity.PublicKey())
	if err != nil {
		return err
	}
	s.identity.Renew(certificate)
	return s.config.Folder.Save()
}

func (s *Server) runCertificateRenewal() {
	for {
		due, _ := s.identity.RenewalTimes()
		if !rpc.Sleep(s.runCtx, min(max(time.Until(due), time.Second), time.Hour)) {
			return
		}
		if time.Now().Before(due) {
			continue
		}
		if err := s.renewOwnCertificate(); err != nil {
			s.log.Warn("the renewed certificate could not be saved", "error", err)
		}
	}
}
