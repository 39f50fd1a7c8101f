package service

import (
	"encoding/json"

	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
)

// ownModel tells netguard the one model that a worker may run.
func ownModel(place office.WantedSandbox) *wire.OwnModel {
	m := place.Model
	own := &wire.OwnModel{Root: models.Root(m.BaseURL, m.API), Protocol: m.API, Name: m.Name, OtherServers: place.OtherServers}
	if models.FindProvider(m.Provider).Routing {
		routing, _ := json.Marshal(struct { // which can't fail
			Order          []string `json:"order,omitempty"`
			Quantizations  []string `json:"quantizations,omitempty"`
			AllowFallbacks bool     `json:"allow_fallbacks"`
		}{place.Routing.GetProviders(), place.Routing.GetQuantizations(), place.Routing.GetAllowFallbacks()})
		own.Routing = string(routing)
	}
	return own
}
