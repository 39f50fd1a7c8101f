# The JSON API's routes, from which the gateway code is generated.
type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: holdco.v1.Engine.GetStatus, get: /v1/status}
    - {selector: holdco.v1.Engine.CreateToken, post: /v1/tokens, body: "*"}
    - {selector: holdco.v1.Engine.ListHosts, get: /v1/hosts, response_body: hosts}
    - {selector: holdco.v1.Engine.ListTokens, get: /v1/tokens, response_body: tokens}
    - {selector: holdco.v1.Engine.RevokeToken, delete: "/v1/tokens/{name}"}
    - {selector: holdco.v1.Engine.DrainHost, post: "/v1/hosts/{name}/drain", body: "*"}
    - {selector: holdco.v1.Engine.RemoveHost, delete: "/v1/hosts/{name}"}
    - {selector: holdco.v1.Engine.RemoveServer, delete: "/v1/servers/{name}"}
    - {selector: holdco.v1.Engine.ListTargets, get: /v1/targets, response_body: targets}
    - {selector: holdco.v1.Engine.CheckBlobs, post: /v1/blobs/check, response_body: servers}
    - {selector: holdco.v1.Engine.VerifyEvents, post: /v1/events/verify, response_body: chains}
    - {selector: holdco.v1.Engine.CreateSandbox, post: /v1/sandboxes, body: "*"}
    - {selector: holdco.v1.Engine.GetSandbox, get: "/v1/sandboxes/{name}"}
    - {selector: holdco.v1.Engine.GetUsage, get: "/v1/sandboxes/{name}/usage"}
    - {selector: holdco.v1.Engine.ListSandboxes, get: /v1/sandboxes, response_body: sandboxes}
    - {selector: holdco.v1.Engine.PauseSandbox, post: "/v1/sandboxes/{name}/pause"}
    - {selector: holdco.v1.Engine.ResumeSandbox, post: "/v1/sandboxes/{name}/resume"}
    - {selector: holdco.v1.Engine.DeleteSandbox, delete: "/v1/sandboxes/{name}"}
    - {selector: holdco.v1.Engine.AddRule, post: /v1/rules, body: "*"}
    - {selector: holdco.v1.Engine.ListRules, get: /v1/rules, response_body: rules}
    - {selector: holdco.v1.Engine.DeleteRule, delete: "/v1/rules/{name}"}
    - {selector: holdco.v1.Engine.SetSecret, put: "/v1/secrets/{name}", body: "*"}
    - {selector: holdco.v1.Engine.ListSecrets, get: /v1/secrets, response_body: secrets}
    - {selector: holdco.v1.Engine.DeleteSecret, delete: "/v1/secrets/{name}"}
    - {selector: holdco.v1.Engine.ApplyProfile, put: "/v1/profiles/{name}", body: "*"}
    - {selector: holdco.v1.Engine.GetProfile, get: "/v1/profiles/{name}"}
    - {selector: holdco.v1.Engine.ListProfiles, get: /v1/profiles, response_body: profiles}
    - {selector: holdco.v1.Engine.DeleteProfile, delete: "/v1/profiles/{name}"}
    - {selector: holdco.v1.Engine.ListImages, get: /v1/images, response_body: images}
    - {selector: holdco.v1.Engine.DeleteImage, delete: "/v1/images/{name}"}
    - {selector: holdco.v1.Engine.ListEvents, get: /v1/events}
    - {selector: holdco.v1.Office.StartFirm, post: /v1/firms, body: "*"}
    - {selector: holdco.v1.Office.GetFirm, get: "/v1/firms/{name}"}
    - {selector: holdco.v1.Office.ListFirms, get: /v1/firms, response_body: firms}
    - {selector: holdco.v1.Office.CancelFirm, post: "/v1/firms/{name}/cancel"}
    - {selector: holdco.v1.Office.TakeCheckpoint, post: "/v1/firms/{name}/checkpoints", body: "*"}
    - {selector: holdco.v1.Office.ListCheckpoints, get: "/v1/firms/{name}/checkpoints", response_body: checkpoints}
    - {selector: holdco.v1.Office.ForkFirm, post: "/v1/firms/{name}/fork", body: "*"}
    - {selector: holdco.v1.Office.ListFindings, get: /v1/findings}
    - {selector: holdco.v1.Office.DeleteFirm, delete: "/v1/firms/{name}"}
    - {selector: holdco.v1.Office.ListSteps, get: "/v1/firms/{name}/steps"}
    - {selector: holdco.v1.Office.ListMail, get: "/v1/firms/{name}/mail", response_body: mail}
    - {selector: holdco.v1.Office.ListDrive, get: "/v1/firms/{name}/drive", response_body: files}
    - {selector: holdco.v1.Office.ListTurns, get: "/v1/firms/{name}/workers/{worker}/turns"}
    - {selector: holdco.v1.Office.GetTranscript, get: "/v1/firms/{name}/workers/{worker}/transcript"}
