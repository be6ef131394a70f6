# Shared by every command: they write their own output, so Hydra writes and logs nothing.
defaults:
  - _self_
  - override /hydra/launcher: local
  - override /hydra/sweeper: grid

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
  job_logging:
    root: {level: WARNING, handlers: [console]}
    handlers:
      file: {delay: true}
  hydra_logging:
    root: {level: WARNING}
  help:
    template: |
      ${hydra.help.header}
      Settings, as key=value (add -m to sweep, as in seed=0,1,2):

      $CONFIG
      ${hydra.help.footer}
    footer: Each key is explained in docs/configuration.md. --hydra-help lists Hydra's own options.
