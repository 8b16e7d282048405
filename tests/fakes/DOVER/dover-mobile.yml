test_load_path: ./pretrained_weights/DOVER-Mobile.pth
