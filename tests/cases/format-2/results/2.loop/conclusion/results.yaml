metrics:
  questions: 2
summary: ''
tags:
  kind: loop
verdict: pass
verdict_note: ''
