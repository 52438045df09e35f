name: csp+lpbls
paradigms: [LeftRightImagery, MotorImagery]
pipeline:
  - name: make_decoder
    from: bcibroad
    parameters: {name: csp+lpbls}
