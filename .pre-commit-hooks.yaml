- id: iga-deps-lint
  name: iga-deps lint
  description: Check the scoreboard annotations of Intel Xe assembly.
  entry: iga-deps lint
  language: python
  files: \.asm(12p1|12p5|12p71|12p72|2|3|3pxpc)?$
  require_serial: true
- id: iga-deps-fix
  name: iga-deps lint --fix
  description: Repair the scoreboard annotations of Intel Xe assembly.
  entry: iga-deps lint --fix
  language: python
  files: \.asm(12p1|12p5|12p71|12p72|2|3|3pxpc)?$
  require_serial: true
