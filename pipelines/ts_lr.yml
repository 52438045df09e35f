name: ts+lr
paradigms: [LeftRightImagery, MotorImagery]
pipeline:
  - name: make_decoder
    from: bcibroad
    parameters: {name: ts+lr}
