metrics: {}
summary: ''
tags: {}
verdict: fail
verdict_note: 'includes: expected ''Dolisie'''
