# Run with `serve deploy deploy/serve.yaml` on a Ray cluster whose nodes have attncompress[fleet].
# Secrets stay out of this file, which Ray's dashboard shows. Start every node with:
#   ATTNCOMPRESS_STORE   redis://:PASSWORD@HOST:6379/0
#   ATTNCOMPRESS_TOKENS  access tokens, separated by commas
proxy_location: EveryNode

http_options:
  host: 0.0.0.0
  port: 8484
  keep_alive_timeout_s: 620

logging_config:
  enable_access_log: false

applications:
  - name: attncompress
    import_path: attncompress.fleet.app:build
    route_prefix: /
    args:
      settings: # any from docs/settings.md
        method: auto
        store_limit_mb: 16384
      proxy:
        allowed_hosts: [attncompress.example.com] # the names by which clients reach the service
        timeout: 10 # seconds, after which a request goes on with no new cut
        # Also: upstream, anthropic_upstream, openai_upstream, recall_name
    deployments:
      - name: proxy
        num_replicas: 8
        ray_actor_options: {num_cpus: 1}
        graceful_shutdown_timeout_s: 600 # lets replies that are streaming end
      # Only with `method: paper` or `rank_by: attention`:
      # - name: scorer
      #   num_replicas: 2
      #   ray_actor_options: {num_cpus: 2, num_gpus: 1}
