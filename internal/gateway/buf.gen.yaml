version: v2
plugins:
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: internal/gateway
    opt: [module=holdco/api, standalone=true, grpc_api_configuration=api/routes.yaml]
